// Pipelines, starting from the one that diffusers saved in tests/data/pipeline.
#include <nlohmann/json.hpp>

#include "ckptest/json.h"
#include "ckptest/matchers.h"
#include "support/file_builders.h"

namespace ckptest::test {
namespace {

class Pipeline : public ::testing::Test {
 protected:
  Checkpoint Open(const Path& part = "") const { return Checkpoint::Open(root_ / part); }
  std::string Printed() const { return ::testing::PrintToString(Open()); }
  std::string Flaws() const { return Rejection(Open(), IsIntact()); }

  void Remove(std::initializer_list<std::string> names) const {
    for (const std::string& name : names) ASSERT_GT(std::filesystem::remove_all(root_ / name), 0U);
  }

  void RemovePlainShards() const {
    Remove({unet_ + "-00001-of-00002.safetensors", unet_ + "-00002-of-00002.safetensors"});
  }

  void List(const std::string& name, const std::string& class_name) const {
    nlohmann::json index = ReadJson(DataPath("pipeline/model_index.json"));
    index[name] = {"diffusers", class_name};
    dir_.Write(root_ / "model_index.json", index.dump());
  }

  TempDir dir_;
  const Path root_ = CopyOfData("pipeline", dir_ / "p");
  const std::string unet_ = "unet/diffusion_pytorch_model";
};

TEST_F(Pipeline, HasEachComponentUnderItsName) {
  const Checkpoint whole = Open();
  EXPECT_THAT(whole.Under("unet."), IdenticalTo(Open(unet_ + ".safetensors.index.json")));
  EXPECT_THAT(whole.Except("unet.*").Under("text_encoder."),
              IdenticalTo(Open("text_encoder/model.safetensors")));
  EXPECT_THAT(Open("model_index.json"), IdenticalTo(whole));
  EXPECT_THAT(whole, IsIntact());
  EXPECT_EQ(Metadata(whole)["text_encoder"]["format"], "pt");
  EXPECT_THAT(Printed(), ::testing::AllOf(::testing::HasSubstr("(diffusers, "),
                                          ::testing::HasSubstr("text_encoder/model.fp16.safe"),
                                          ::testing::HasSubstr("non_ema.bin")));
}

TEST_F(Pipeline, TakesTheVariantThatMakesItWhole) {
  const Checkpoint halved = Open().Cast(DType::kF16).InMemory();
  Remove({"text_encoder/model.safetensors"});
  EXPECT_THAT(Open(), IdenticalTo(halved));
  RemovePlainShards();
  EXPECT_THAT(Open(), ::testing::AllOf(IdenticalTo(halved), IsIntact()));
  Remove({"text_encoder"});
  EXPECT_THAT(Refusal(root_), ::testing::AllOf(::testing::HasSubstr("only variants"),
                                               ::testing::HasSubstr("non_ema.bin")));
}

TEST_F(Pipeline, TakesABinOnlyWithoutSafetensors) {
  const Checkpoint before = Open().InMemory();
  std::filesystem::rename(root_ / (unet_ + ".non_ema.bin"), root_ / (unet_ + ".bin"));
  EXPECT_THAT(Printed(), ::testing::HasSubstr(unet_ + ".bin"));
  RemovePlainShards();
  EXPECT_THAT(Flaws(), ::testing::HasSubstr("in unet/, diffusion_pytorch_model.safetensors.index."
                                            "json has none of its shards"));
  Remove({unet_ + ".safetensors.index.json"});
  EXPECT_THAT(Open(), ::testing::AllOf(IdenticalTo(before), IsIntact()));

  std::string bin = ReadFile(root_ / (unet_ + ".bin"));
  bin[bin.find(LittleEndian(static_cast<float>(Values(before.at("unet.conv_in.weight"))[0])))] ^= 1;
  dir_.Write(root_ / (unet_ + ".bin"), bin);
  EXPECT_THAT(Flaws(), ::testing::HasSubstr("unet.conv_in.weight: the CRC"));
}

TEST_F(Pipeline, IsNotIntactWithoutAModelsWeights) {
  List("tokenizer", "CLIPTokenizer");
  EXPECT_THAT(Open(), IsIntact());
  List("vae", "AutoencoderKL");
  EXPECT_THAT(Flaws(), ::testing::HasSubstr("names \"vae\", but vae/ has no weights"));
  EXPECT_THAT(Printed(), ::testing::HasSubstr("without the weights of vae"));
  List("vae", "VideoTokenizer");
  dir_.Write(root_ / "vae/config.json", "{}");
  CopyOfData("pipeline/text_encoder/model.safetensors", root_ / "vae/model.safetensors");
  EXPECT_THAT(Flaws(), ::testing::HasSubstr("vae/ has no weights"));
}

TEST_F(Pipeline, ComesBeforeASingleFileUnlessItHasNoWeights) {
  CopyOfData("pipeline/text_encoder/model.safetensors", root_ / "all.safetensors");
  EXPECT_THAT(Printed(), ::testing::HasSubstr("not opened: all.safetensors"));
  Remove({"unet", "text_encoder"});
  EXPECT_THAT(Open(), IdenticalTo(Open("all.safetensors")));
}

TEST_F(Pipeline, RefusesDamage) {
  Remove({unet_ + "-00002-of-00002.safetensors"});
  EXPECT_THAT(Refusal(root_), ::testing::HasSubstr("1 of 2 shards cannot be read"));
  for (const char* name : {"../p/unet", "/tmp", "..", "", "a.b"}) {
    List(name, "UNet2DModel");
    EXPECT_THAT(Refusal(root_), ::testing::HasSubstr("is not the plain name of a subfolder"));
  }
  dir_.Write(root_ / "model_index.json", "[]");
  EXPECT_EQ(Refusal(root_), "it is not a JSON object");
}

}  // namespace
}  // namespace ckptest::test

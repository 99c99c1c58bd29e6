// --part and --sample: less than everything, and never silently.
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "command_fixture.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class InParts : public CommandTest {
 protected:
  InParts() { WriteModel("source.gguf", Layers()); }

  static std::vector<MadeTensor> Layers() {
    std::vector<MadeTensor> tensors;
    for (const char* name : {"0.a", "0.b", "1.a", "1.b", "2.a", "2.b"}) {
      tensors.push_back(Noise(std::string("layers.") + name, {8, 32}, tensors.size() + 1));
    }
    return tensors;
  }

  std::vector<int> CodesOfParts(Arguments arguments, int count) const {
    std::vector<int> codes;
    arguments.insert(arguments.end(), {"--part", ""});
    for (int part = 1; part <= count; ++part) {
      arguments.back() = std::to_string(part) + "/" + std::to_string(count);
      codes.push_back(Run(arguments).code);
    }
    return codes;
  }
};

TEST_F(InParts, EachFaultFailsExactlyOnePart) {
  ASSERT_EQ(Run({"lock", "source.gguf", "-o", "lock.json"}).code, 0);
  std::vector<MadeTensor> tensors = Layers();
  tensors[2] = Noise("layers.1.a", {8, 32}, 9);
  WriteModel("changed.gguf", tensors);
  tensors = Layers();
  tensors.pop_back();
  WriteModel("lacking.gguf", tensors);
  tensors = Layers();
  tensors.push_back(Noise("extra", {8, 32}, 9));
  WriteModel("more.gguf", tensors);
  for (const Arguments& call : std::vector<Arguments>{{"diff", "source.gguf"},
                                                      {"check", "--lock", "lock.json"},
                                                      {"check", "--source", "source.gguf"}}) {
    SCOPED_TRACE(call[1]);
    const auto codes = [&](const char* subject) {
      Arguments arguments = call;
      arguments.emplace_back(subject);
      return CodesOfParts(arguments, 3);
    };
    EXPECT_THAT(codes("source.gguf"), ElementsAre(0, 0, 0));
    EXPECT_THAT(codes("changed.gguf"), ElementsAre(0, 1, 0));
    EXPECT_THAT(codes("lacking.gguf"), ElementsAre(0, 0, 1));
    EXPECT_THAT(codes("more.gguf"), ElementsAre(1, 0, 0));
  }
  EXPECT_THAT(CodesOfParts({"check", "changed.gguf", "--source", "source.gguf"}, 6),
              ElementsAre(0, 0, 1, 0, 0, 0));
}

TEST_F(InParts, KeepALayerWithItsFoldedFactors) {
  EXPECT_THAT(
      CodesOfParts(
          {"check", DataPath("rounding/smoothquant"), "--source", DataPath("rounding/source")}, 3),
      ElementsAre(0, 0, 0));
}

TEST_F(InParts, KeepAWeightWithItsScales) {
  const Path model = DataPath("schemes/compressed-nvfp4");
  EXPECT_THAT(Run({"ls", model, "--part", "2/2"}).out,
              AllOf(HasSubstr("weight_global_scale"), HasSubstr("weight_packed"),
                    HasSubstr("weight_scale"), ::testing::Not(HasSubstr("norm"))));
  EXPECT_THAT(Refusal({"ls", model, "--part", "1/3"}), HasSubstr("3 parts of 2 tensors"));
}

TEST_F(InParts, AreNamedAndNeverEmpty) {
  EXPECT_THAT(Run({"check", "source.gguf", "--part", "2/3"}).out, HasSubstr("part 2 of 3"));
  const Finished run = Run({"check", "source.gguf", "--part", "2/3", "--json", "--junit", "r.xml"});
  EXPECT_EQ(nlohmann::json::parse(run.out).at("part").at("number"), 2);
  EXPECT_THAT(Contents("r.xml"), HasSubstr("source.gguf, part 2 of 3"));
  EXPECT_THAT(Run({"ls", "source.gguf", "--part", "3/3", "--no-fold"}).out,
              AllOf(HasSubstr("layers.2.a"), ::testing::Not(HasSubstr("layers.1."))));
  for (const char* part : {"0/3", "4/3", "2", "a/b", "1/", "1/7"}) {
    EXPECT_THAT(Refusal({"ls", "source.gguf", "--part", part}), HasSubstr("--part")) << part;
  }
  EXPECT_THAT(Refusal({"init", "source.gguf", "--part", "1/2"}), HasSubstr("Partition"));
  EXPECT_THAT(Refusal({"lock", "source.gguf", "-o", "lock.json", "--part", "1/2"}),
              HasSubstr("lock the whole"));
}

TEST_F(InParts, ShareTheChecksumsOfAFile) {
  const Path sound = DataPath("strict/sound.pt");
  const Checkpoint whole = Checkpoint::Open(sound);
  std::string bytes = ReadFile(sound);
  bytes[*detail::DataOf(whole.at(whole.names().back())).origin->offset] ^= 1;
  dir_.Write("flipped.pt", bytes);
  EXPECT_THAT(Run({"check", "flipped.pt", "--part", "1/2"}).out,
              AllOf(HasSubstr("PASS  IsIntact"), HasSubstr(" not checked")));
  EXPECT_THAT(Run({"check", "flipped.pt", "--part", "2/2"}).out, HasSubstr("FAIL  IsIntact"));
  EXPECT_THAT(Run({"check", "flipped.pt", "--sample", "0.5"}).out,
              HasSubstr("stored CRCs were not checked"));
}

TEST_F(InParts, EveryCheckOfASampleSaysSo) {
  const Finished run = Run({"check", "source.gguf", "--source", "source.gguf", "--rounded",
                            "--sample", "0.1", "--json"});
  const nlohmann::json checks = nlohmann::json::parse(run.out).at("checks");
  EXPECT_EQ(checks.size(), 4);
  for (const nlohmann::json& check : checks) EXPECT_THAT(check.dump(), HasSubstr("sample of 10%"));
  EXPECT_THAT(Refusal({"check", "source.gguf", "--sample", "2"}), HasSubstr("--sample must be"));
  EXPECT_THAT(Refusal({"check", "source.gguf", "--sample", "0.5", "--lock", "lock.json"}),
              HasSubstr("excludes"));
}

}  // namespace
}  // namespace ckptest::test

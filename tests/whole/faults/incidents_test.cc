// One test for each incident in docs/reference/causes.md. Those that need LoadsStrictly are with
// the tests of the libtorch bridge.
#include <cmath>

#include "ckptest/matchers.h"
#include "support/testing.h"
#include "support/weights.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

Checkpoint Layers(int count, std::uint64_t seed = 0) {
  std::map<std::string, Tensor> tensors;
  for (int i = 0; i < count; ++i) {
    const std::string layer = "layers." + std::to_string(i);
    tensors[layer + ".mlp.weight"] = Gaussian({64, 64}, seed + i, DType::kBF16);
    tensors[layer + ".norm.weight"] = Gaussian({64}, seed + 1000 + i)
                                          .Map([](double value) { return 1 + value; })
                                          .Cast(DType::kF32);
  }
  return Checkpoint(tensors);
}

Checkpoint Fp8Experts() {
  std::map<std::string, Tensor> tensors;
  for (int i = 0; i < 6; ++i) {
    const std::string weight = "experts." + std::to_string(i) + ".weight";
    tensors[weight] = Gaussian({32, 32}, i, DType::kF8_E4M3, 50);
    tensors[weight + "_scale"] = Tensor({1}, {0.001 * (i + 1)}).Cast(DType::kF32);
  }
  return Checkpoint(tensors);
}

class Incident : public ::testing::Test {
 protected:
  static Checkpoint Stored(const std::string& name) {
    return Checkpoint::Open(DataPath("faults") / name);
  }

  Checkpoint Saved(const Checkpoint& checkpoint) {
    const std::string name = std::to_string(++files_) + ".safetensors";
    return Checkpoint::Open(dir_.Write(name, SafetensorsOf(checkpoint)));
  }

  static std::string ShardName(int shard) {
    return "model-0000" + std::to_string(shard) + "-of-00003.safetensors";
  }

  // Layer i goes to shard i + 1. The index lists the names that `indexed` has.
  Path SaveSharded(const Checkpoint& model, const Checkpoint& indexed) const {
    std::string map;
    for (int layer = 0; layer < 3; ++layer) {
      const std::string glob = "layers." + std::to_string(layer) + ".*";
      dir_.Write(ShardName(layer + 1), SafetensorsOf(model.Select(glob)));
      for (const std::string& name : indexed.Select(glob).names()) {
        map += (map.empty() ? "\"" : ",\"") + name + "\":\"" + ShardName(layer + 1) + '"';
      }
    }
    return dir_.Write("model.safetensors.index.json", "{\"weight_map\":{" + map + "}}");
  }

  // The message of a conversion that gave `converted` for `source`.
  std::string Conversion(const Tensor& converted, const Tensor& source) {
    return Rejection(Saved(Checkpoint({{"weight", converted}})),
                     CheckpointNear(Saved(Checkpoint({{"weight", source}})), {.relerr = 1e-4}));
  }

  TempDir dir_;
  int files_ = 0;
};

TEST_F(Incident, AStateDictMustBeOpenedFromCpp) {
  EXPECT_THAT(Stored("state_dict.pt").names(), ElementsAre("bias", "weight"));
  EXPECT_THAT(Stored("state_dict.pt").at("weight"), HasShape({2, 3}));
}

TEST_F(Incident, StridesAndStorageOffsetsAreIgnored) {
  EXPECT_THAT(Values(Stored("views.pt").at("transposed")),
              ElementsAre(0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11));
  EXPECT_THAT(Values(Stored("views.pt").at("offset")), ElementsAre(6, 7, 10, 11));
}

TEST_F(Incident, EveryKeyHasAPrefix) {
  const Checkpoint compiled =
      Saved(Layers(2).Renamed([](const std::string& name) { return "_orig_mod." + name; }));
  const auto advice = AllOf(HasSubstr("_orig_mod."), Not(HasSubstr("layers.1.norm")));
  EXPECT_THAT(Rejection(compiled, MatchesSchema(Lock::Of(Layers(2)))), advice);
  EXPECT_THAT([&] { Compare(compiled, Layers(2)); }, ::testing::ThrowsMessage<UsageError>(advice));
}

TEST_F(Incident, APlaceholderStandsInForTheWeights) {
  const Path pointer =
      dir_.Write("model.safetensors", "version https://git-lfs.github.com/spec/v1\noid sha256:" +
                                          std::string(64, 'a') + "\nsize 548105171\n");
  EXPECT_THAT([&] { Checkpoint::Open(pointer); }, ThrowsWith<ArtifactError>("Git LFS"));
  const Path page = dir_.Write("model.gguf", "<!DOCTYPE html>\n<html><body>Sign in</body></html>");
  EXPECT_THAT([&] { Checkpoint::Open(page); }, ThrowsWith<ArtifactError>("HTML"));
}

TEST_F(Incident, SomeShardsAreShort) {
  const Path index = SaveSharded(Layers(3), Layers(3));
  for (const int shard : {1, 3}) std::filesystem::resize_file(dir_ / ShardName(shard), 4000);
  EXPECT_THAT([&] { Checkpoint::Open(index); },
              ThrowsWith<ArtifactError>(ShardName(1), ShardName(3)));
}

TEST_F(Incident, TheIndexIsStale) {
  const Path index = SaveSharded(Layers(3), Layers(3).Except("layers.1.norm.*"));
  EXPECT_THAT(Rejection(Checkpoint::Open(index), IsIntact()), HasSubstr("layers.1.norm.weight"));
  std::filesystem::remove(dir_ / ShardName(2));
  EXPECT_THAT([&] { Checkpoint::Open(index); }, ThrowsWith<ArtifactError>(ShardName(2)));
}

TEST_F(Incident, AnExportLosesTensorsAndItsIndexAgrees) {
  const Checkpoint source = Layers(3);
  const Checkpoint exported =
      Checkpoint::Open(SaveSharded(source.Except("*.norm.*"), source.Except("*.norm.*")));
  EXPECT_THAT(exported, IsIntact());
  const auto names_them = AllOf(HasSubstr("missing"), HasSubstr("norm.weight"));
  EXPECT_THAT(Rejection(exported, MatchesSchema(Lock::Of(source))), names_them);
  EXPECT_THAT(Rejection(exported, CheckpointNear(source, {.relerr = 0.1})), names_them);
}

TEST_F(Incident, TheTensorsOfAGgufOverlap) {
  EXPECT_THAT([] { Stored("overlap.gguf"); }, ThrowsWith<ArtifactError>("overlap", "second"));
}

TEST_F(Incident, FourExpertsHaveNaNScales) {
  EXPECT_THAT(
      Rejection(Stored("nan_experts.gguf"), ScalesFinite()),
      AllOf(HasSubstr("ffn_down_exps"), HasSubstr("experts 2, 3, 5, 6"), HasSubstr("row 1")));
}

TEST_F(Incident, AScaleTensorHasOneNaNByte) {
  const Tensor scales = Tensor({32, 2}, std::vector<double>(64, 0.5)).Cast(DType::kF8_E4M3);
  const Checkpoint sound = Fp8Experts().With("experts.3.weight_scale", scales);
  EXPECT_THAT(Saved(sound), ScalesFinite());
  const Checkpoint damaged = sound.With("experts.3.weight_scale", Spliced(scales, 41, {NAN}));
  EXPECT_THAT(Rejection(Saved(damaged), ScalesFinite()), HasSubstr("experts.3.weight_scale"));
}

TEST_F(Incident, ARareExpertHasNoScaleOrADenormalOne) {
  EXPECT_THAT(Saved(Fp8Experts()), AllOf(LooksHealthy(), ScalesWithin(1e-8, 1)));
  EXPECT_THAT(Rejection(Saved(Fp8Experts().Except("experts.4.weight_scale")), LooksHealthy()),
              HasSubstr("experts.4.weight"));
  const Tensor denormal = Tensor({1}, {1e-41}).Cast(DType::kF32);
  EXPECT_THAT(Rejection(Saved(Fp8Experts().With("experts.4.weight_scale", denormal)),
                        ScalesWithin(1e-8, 1)),
              HasSubstr("experts.4.weight_scale"));
}

TEST_F(Incident, TensorsAreZeroedInAFileOfTheRightSize) {
  EXPECT_THAT(Saved(Layers(3)), LooksHealthy());
  std::string file = SafetensorsOf(Layers(3));
  file.replace(file.size() - 9000, 9000, 9000, '\0');
  EXPECT_THAT(Rejection(Checkpoint::Open(dir_.Write("zeroed.safetensors", file)), LooksHealthy()),
              HasSubstr("layers.2.mlp.weight"));
}

TEST_F(Incident, AFewValuesAreCorruptButFinite) {
  const Tensor sound = Gaussian({96, 64}, 1);
  const Tensor corrupt = Spliced(sound, 500, Values(Gaussian({18}, 2, DType::kF32, 1e4)));
  EXPECT_THAT(Rejection(Saved(Checkpoint({{"fc.weight", corrupt}})), LooksHealthy()),
              HasSubstr("fc.weight"));
  EXPECT_THAT(Conversion(corrupt, sound),
              AllOf(HasSubstr("local damage"), HasSubstr("18 values"), HasSubstr("at bytes [")));
}

TEST_F(Incident, AnAdapterIsSavedWithNoTensors) {
  const Path empty = dir_.Write("adapter.safetensors", std::string("\2\0\0\0\0\0\0\0{}", 10));
  for (const CheckpointMatcher& matcher :
       {CheckpointMatcher(AllFinite()), LooksHealthy(), ChangedFrom(Layers(1)),
        CheckpointMatcher(Not(AllZero()))}) {
    EXPECT_THROW(matcher.Matches(Checkpoint::Open(empty)), Error);
  }
}

TEST_F(Incident, SomeWeightsNeverMoved) {
  const Checkpoint initial = Layers(1).With("lora_B.weight", 0 * Gaussian({64, 4}, 1));
  const Checkpoint trained = initial.With("layers.0.mlp.weight", Gaussian({64, 64}, 9));
  EXPECT_THAT(Rejection(Saved(trained), ChangedFrom(Saved(initial))),
              AllOf(HasSubstr("lora_B"), HasSubstr("norm.weight"), Not(HasSubstr("mlp"))));
}

TEST_F(Incident, APublishedStepIsACopyOfAnother) {
  const Checkpoint earlier = Saved(Layers(2, 100));
  const Lock of_later = Lock::Of(Layers(2, 200));
  const Checkpoint published_as_later = Saved(earlier);
  EXPECT_THAT(published_as_later, Not(ChangedFrom(earlier)));
  EXPECT_THAT(published_as_later, Not(MatchesLock(of_later)));
  EXPECT_THAT(Saved(Layers(2, 200)), AllOf(ChangedFrom(earlier), MatchesLock(of_later)));
}

TEST_F(Incident, AdamsMomentsAreLostOnResume) {
  const Checkpoint run = Stored("adam.safetensors");
  const Checkpoint before = run.Under("before.");
  const Checkpoint update =
      ReferenceUpdate(AdamW{.lr = 0.01}, before, run.Under("gradient."),
                      AdamState{2, run.Under("exp_avg."), run.Under("exp_avg_sq.")});
  const CheckpointMatcher takes_the_step = UpdateMatchesReference(before, update, {.relerr = 1e-3});
  EXPECT_THAT(run.Under("resumed."), takes_the_step);
  EXPECT_THAT(run.Under("forgetful."), Not(takes_the_step));
}

TEST_F(Incident, EveryRankSavesTheSameExperts) {
  const Tensor local = Gaussian({2, 64, 64}, 1).Reshaped({128, 64});
  const Tensor gathered = JoinRows(1, {local, local}).Reshaped({4, 64, 64});
  EXPECT_THAT(Rejection(Saved(Checkpoint({{"experts.weight", gathered}})), LooksHealthy()),
              AllOf(HasSubstr("experts.weight"), HasSubstr("same bytes")));
}

TEST_F(Incident, ASaveIsPublishedBeforeItFinished) {
  EXPECT_THAT([] { Stored("unfinished"); }, ThrowsWith<ArtifactError>(".metadata"));
}

TEST_F(Incident, TheRopePermutationIsMissingOrDoubled) {
  const Tensor source = Gaussian({128, 64}, 1);
  const Tensor right = RopePermuted(source, 32);
  const auto blames_rope = AllOf(HasSubstr("RoPE-permuted"), HasSubstr("head size 32"));
  EXPECT_THAT(Conversion(source, right), blames_rope);
  EXPECT_THAT(Conversion(RopePermuted(right, 32), right), blames_rope);
}

TEST_F(Incident, FusedRowsAreLaidOutInAnotherWay) {
  const Tensor fused = Gaussian({192, 64}, 1);
  EXPECT_THAT(Conversion(JoinRows(1, fused.SplitRows(2, {64, 16, 16})), fused),
              HasSubstr("q, k and v are concatenated, not grouped (2 groups of 64+16+16)"));
  const std::vector<Tensor> gate_up = fused.SplitRows(1, {96, 96});
  EXPECT_THAT(Conversion(JoinRows(1, {gate_up[1], gate_up[0]}), fused),
              HasSubstr("the two halves are exchanged"));
}

TEST_F(Incident, ASquareMatrixIsTransposed) {
  const Tensor source = Gaussian({64, 64}, 1);
  EXPECT_THAT(Conversion(source.Transposed(), source),
              HasSubstr("likely cause: values are transposed; undone, relerr is 0"));
}

TEST_F(Incident, AnFp8ScaleIsNeverApplied) {
  const Tensor source = Gaussian({64, 64}, 1);
  EXPECT_THAT(Conversion((2048 * source).Cast(DType::kF8_E4M3), source),
              HasSubstr("likely cause: values are scaled by 2"));
}

TEST_F(Incident, ANormsOneIsAddedTwice) {
  const Tensor source = Layers(1).at("layers.0.norm.weight");
  EXPECT_THAT(Conversion(source.Map([](double value) { return value + 1; }), source),
              HasSubstr("likely cause: values are shifted by +1"));
}

TEST_F(Incident, FloatsPassThroughBf16OrAreRelabelled) {
  const Tensor single = Gaussian({64, 64}, 1);
  EXPECT_THAT(Conversion(single.Cast(DType::kBF16).Cast(DType::kF32), single),
              HasSubstr("narrowed through BF16"));
  const Tensor half = single.Cast(DType::kF16);
  const Tensor relabelled = detail::MakeTensor({DType::kBF16, half.shape(), detail::BytesOf(half)});
  EXPECT_THAT(Conversion(relabelled, half), HasSubstr("F16 bits are reinterpreted as BF16"));
}

}  // namespace
}  // namespace ckptest::test

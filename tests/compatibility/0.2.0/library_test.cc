// The new headers, names, overloads, fields and defaults.
#include <array>
#include <cmath>
#include <cstdlib>

#include "support.h"

namespace {

static_assert(std::derived_from<IoError, ArtifactError>);
static_assert(static_cast<int>(Cause::kClamped) == static_cast<int>(Cause::kLocalDamage) + 1);
static_assert(AreOfType<double>(&FidelityOptions::slack, &FidelityOptions::sample, &Muon::lr,
                                &Muon::momentum, &Muon::weight_decay, &LogitsDistance::kl,
                                &LogitsDistance::max_kl, &LogitsDistance::top1));

using Library = Release;

TEST_F(Library, HasItsDefaults) {
  const FidelityOptions fidelity;
  const Muon muon;
  EXPECT_TRUE(fidelity.slack == 1 && fidelity.ignore.empty() && fidelity.sample == 1);
  EXPECT_TRUE(std::isnan(muon.lr) && muon.momentum == 0.95 && muon.nesterov);
  EXPECT_TRUE(muon.weight_decay == 0 && muon.ns_steps == 5 && !muon.match_rms_adamw);
  EXPECT_TRUE(LockOptions().sketches && DequantizeOptions().config.empty());
}

TEST_F(Library, SelectsByVectorsAndByAnotherCheckpoint) {
  const Checkpoint all({{"a", Vector({1})}, {"b", Vector({2})}, {"w", Vector({3})}});
  const Names globs = {"a", "b*"};
  EXPECT_THAT(all.Select(globs).names(), ElementsAre("a", "b"));
  EXPECT_THAT(all.Except(globs).names(), ElementsAre("w"));
  EXPECT_THAT(Lock::Of(all).Select(globs).names(), ElementsAre("a", "b"));
  EXPECT_THAT(Lock::Of(all).Except(globs).names(), ElementsAre("w"));
  EXPECT_THAT(all.NotIn(Single({0})).names(), ElementsAre("a", "b"));
  EXPECT_THROW(all.NotIn(all), UsageError);
}

TEST_F(Library, ReadsIntoMemoryAndAsFloats) {
  double offset = 1;
  const Checkpoint lazy = Single({0.1}).Map([&](double value) { return value + offset; });
  const Checkpoint kept = lazy.InMemory();
  const Tensor tensor = lazy.at("w").InMemory();
  offset = 2;
  EXPECT_EQ(kept.at("w").item(), 1.1);
  std::array<float, 1> out = {};
  tensor.Read(0, out);
  EXPECT_EQ(out[0], 1.1F);
}

TEST_F(Library, TakesAnIoErrorForNoVerdict) {
  setenv("HF_HUB_OFFLINE", "1", 1);
  setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", 1);
  setenv("HF_ENDPOINT", "none", 1);  // So that not even a broken HF_HUB_OFFLINE can connect.
  EXPECT_THROW(Checkpoint::Open("hf://owner/name@v1"), IoError);
  EXPECT_THROW(Lock::Open("hf://owner/name/lock.json"), IoError);
  EXPECT_THROW(ReadJson("hf://owner/name/config.json"), IoError);
  const Mutation<int> unlucky = {"unlucky", [](int) -> int { throw IoError("EIO"); }};
  EXPECT_THROW((void)RejectsMutations(1, ::testing::Eq(1), {unlucky}), IoError);
}

TEST_F(Library, LocksWithoutSketches) {
  const Checkpoint source = OpenData("source");
  for (const Lock& lock :
       {Lock::Open("data/source.lock.json"), Lock::Of(source, {.sketches = false})}) {
    EXPECT_THAT(source, MatchesLock(lock));
    EXPECT_THAT(Tuned(), Not(MatchesLock(lock)));
    EXPECT_THROW(NearLock(lock, {.relerr = 0.1}).Matches(Tuned()), UsageError);
  }
}

TEST_F(Library, Dequantizes) {
  const Checkpoint plain = Dequantized(OpenData("int4")), source = OpenData("source");
  EXPECT_THAT(plain, CheckpointNear(source, {.relerr = 0.1}));
  EXPECT_THAT(plain.at("model.layers.0.mlp.up_proj.weight"), HasDType(DType::kF32));
  EXPECT_EQ(plain.at("model.layers.0.mlp.up_proj.weight").Transposed().encoding(), "int4");
  EXPECT_EQ(plain.at("lm_head.weight").encoding(), "BF16");
  EXPECT_THAT(Dequantized(source), IdenticalTo(source));
  const Checkpoint wrong =
      Edited("int4", "/quantization_config/config_groups/group_0/weights/num_bits", 8);
  EXPECT_THROW(Dequantized(wrong), ArtifactError);
  EXPECT_THAT(Dequantized(wrong, {.config = "data/int4/config.json"}), IdenticalTo(plain));
}

TEST_F(Library, KnowsMoreLayoutsAndMergesAdapters) {
  EXPECT_THAT(InHuggingFaceLayout(OpenData("phi3.gguf")),
              CastEqualTo(OpenData("phi3.safetensors")));
  EXPECT_THAT(InHuggingFaceLayout(OpenData("hidden.onnx")),
              IdenticalTo(OpenData("hidden.safetensors")));
  const Checkpoint base = OpenData("base"), by_peft = OpenData("merged.safetensors");
  const Checkpoint merged = Merged(base, OpenData("lora"));
  EXPECT_THAT(merged.SharedWith(by_peft), CheckpointNear(by_peft, {.relerr = 1e-6}));
  EXPECT_THAT(merged.NotIn(by_peft), IdenticalTo(base.NotIn(by_peft)));
  EXPECT_THROW(Merged(base.Except("*.v_proj.*"), OpenData("lora")), ArtifactError);
}

TEST_F(Library, JudgesFidelity) {
  const Checkpoint int4 = OpenData("int4"), source = OpenData("source");
  const Checkpoint other = source.With("lm_head.weight", 2 * source.at("lm_head.weight"));
  EXPECT_THAT(int4, InOnePass({IsFaithfulTo(source), IsRoundedFrom(source), IsIntact()}));
  EXPECT_THAT(int4, AllOf(IsFaithfulTo(Tuned()), Not(IsRoundedFrom(Tuned()))));
  EXPECT_THAT(int4, Not(InOnePass({IsIntact(), IsFaithfulTo(other)})));
  EXPECT_THAT(int4, Not(IsFaithfulTo(source, {.slack = 0.1})));
  EXPECT_THAT(int4, IsFaithfulTo(other, {.slack = 1, .ignore = {"lm_head.*"}, .sample = 0.5}));
  EXPECT_THAT(int4, IsRoundedFrom(other, {.ignore = {"lm_head.*"}}));
  EXPECT_THROW(InOnePass({}).Matches(source), UsageError);
}

TEST_F(Library, JudgesSettings) {
  const Checkpoint base = OpenData("base"), deeper = Edited("base", "/num_hidden_layers", 3);
  EXPECT_THAT(base, AgreesWithItsConfig());
  EXPECT_THAT(deeper, AllOf(Not(AgreesWithItsConfig()), Not(IsFaithfulTo(base))));
  EXPECT_THAT(deeper, IsFaithfulTo(base, {.ignore = {"layers"}}));
  EXPECT_THROW(AgreesWithItsConfig().Matches(OpenData("hidden.safetensors")), UsageError);
}

TEST_F(Library, DiagnosesClamping) {
  const Diagnosis found =
      Diagnose(Single({65504, -65504, 5e4, -4e4, 3}), Single({9e4, -8e4, 5e4, -4e4, 3}), "w");
  EXPECT_EQ(found.cause, Cause::kClamped);
  EXPECT_EQ(Name(Cause::kClamped), "clamped");
}

TEST_F(Library, RecordsWritesAndJudgesATrace) {
  Trace trace;
  trace.Record("z", Vector({1, -INFINITY}));
  const Trace copy = trace;
  trace.Record("a", Vector({2}));
  EXPECT_THROW(trace.Record("a", Vector({2})), UsageError);
  EXPECT_THAT(copy.checkpoint().stored_names(), ElementsAre("z"));

  WriteSafetensors(trace.checkpoint(), "golden.safetensors");
  const Checkpoint golden = Checkpoint::Open("golden.safetensors");
  EXPECT_THAT(golden, IdenticalTo(trace.checkpoint()));
  EXPECT_THAT(golden.stored_names(), ElementsAre("z", "a"));
  EXPECT_THROW(WriteSafetensors(golden, "golden.safetensors"), UsageError);

  const auto loose = [](const std::string&, const Tensor&) { return Tolerance{.relerr = 0.2}; };
  EXPECT_THAT(1.1 * golden, TraceNear(golden, loose));
  EXPECT_THAT(1.1 * golden, TraceNear(golden, {.relerr = 0.11}));
  EXPECT_THAT(1.1 * golden, Not(TraceNear(golden, {.relerr = 0.09})));
}

TEST_F(Library, JudgesLogits) {
  // The first rows differ by an offset. The second give 1/4 and 3/4, against 3/4 and 1/4.
  const double log3 = std::log(3);
  const Tensor actual({2, 2}, {5, 6, 0, log3}), reference({2, 2}, {0, 1, log3, 0});
  const LogitsDistance distance = CompareLogits(actual, reference);
  EXPECT_THAT((std::array{distance.kl, distance.max_kl, distance.top1}),
              ElementsAre(DoubleNear(log3 / 4, 1e-6), DoubleNear(log3 / 2, 1e-6), 0.5));
  EXPECT_THAT(actual, LogitsNear(reference, {.kl = 0.28, .max_kl = 0.55, .top1 = 0.5}));
  for (const LogitsTolerance& tight :
       {LogitsTolerance{.kl = 0.27}, {.max_kl = 0.54}, {.top1 = 1}}) {
    EXPECT_THAT(actual, Not(LogitsNear(reference, tight)));
  }
  EXPECT_THROW(LogitsNear(reference, {}).Matches(actual), UsageError);
}

TEST_F(Library, MatchesSchemasAndJson) {
  const TensorSpec bias = {.shape = {1}, .dtypes = {}, .optional = true};
  const Schema schema = {{"w", {.shape = {-1}, .dtypes = {DType::kF64}}}, {"b", bias}};
  const Checkpoint good = Single({1, 2});
  EXPECT_THAT(good, MatchesSchema(schema));
  for (const Checkpoint& bad : {good.Cast(DType::kF32), good.With("b", Vector({1, 2})),
                                good.With("c", Vector({1})), Checkpoint({{"b", Vector({1})}})}) {
    EXPECT_THAT(bad, Not(MatchesSchema(schema)));
  }
  EXPECT_THAT((Json{{"step", 7}}), AllOf(JsonEq({{"step", 7.0}}), Not(JsonEq({{"step", 8}}))));
}

TEST_F(Library, TakesAMuonStep) {
  // Of a 1x1 matrix only the sign counts, and one iteration takes 1 to 0.701.
  const auto matrix = [](double value) { return Checkpoint({{"w", Tensor({1, 1}, {value})}}); };
  const auto step = [&](const Muon& muon) {
    return ReferenceUpdate(muon, matrix(10), matrix(1), matrix(-2)).at("w").item();
  };
  EXPECT_NEAR(step({.lr = 1, .momentum = 0.5, .ns_steps = 1}), -0.701, 1e-5);
  EXPECT_NEAR(step({.lr = 1, .momentum = 0.5, .nesterov = false, .ns_steps = 1}), 0.701, 1e-5);
  EXPECT_NEAR(step({.lr = 1, .weight_decay = 0.1, .ns_steps = 1, .match_rms_adamw = true}),
              0.2 * 0.701 - 1, 1e-5);
  EXPECT_THROW(ReferenceUpdate(Muon{.lr = 1}, Single({1}), Single({1})), UsageError);
}

TEST_F(Library, FollowsASavedOptimizer) {
  const Checkpoint run = OpenData("run"), before = run.Under("model.");
  const Checkpoint grads = 10 * run.Under("grads.");  // They were saved with a norm of 0.5.
  const SavedOptimizer optimizer = SavedOptimizer::From(run, "optimizer");
  const auto is_step_of = [&](const Checkpoint& used) {
    return UpdateMatchesReference(before, ReferenceUpdate(optimizer, before, used),
                                  {.relerr = 1e-5});
  };
  EXPECT_THAT(run.Under("after."),
              AllOf(is_step_of(ClipByNorm(grads, 0.5)), Not(is_step_of(grads))));

  const Checkpoint numbered = OpenData("optimizer.pt");
  const Names names = {"0.weight", "0.bias", "2.weight", "2.bias"};
  EXPECT_THAT(ReferenceUpdate(SavedOptimizer::From(numbered, "", names), before, grads).names(),
              before.names());
  EXPECT_THROW(ReferenceUpdate(SavedOptimizer::From(numbered), before, grads), Error);
}

}  // namespace

// IsFaithfulTo holds each tensor to the error of its own encoding.
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "checks/fidelity/faithful/assessment.h"
#include "checks/fidelity/faithful/folds.h"
#include "checks/fidelity/faithful/peaks.h"
#include "ckptest/compare.h"
#include "ckptest/layout.h"
#include "ckptest/matchers/fidelity.h"
#include "ckptest/matchers/mutations.h"
#include "quantised_files.h"
#include "support/blocks.h"
#include "support/weights.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

Checkpoint Only(const std::string& name, const Tensor& tensor) {
  return Checkpoint({{name, tensor}});
}

Tensor Stored(const Tensor& tensor) { return tensor.Cast(DType::kF32).InMemory(); }

// Each row, or each column, times its own factor.
Tensor TimesFactors(const Tensor& tensor, const std::vector<double>& factors, bool by_row) {
  std::vector<double> values = Values(tensor);
  const std::size_t run = by_row ? values.size() / factors.size() : 1;
  for (std::size_t i = 0; i < values.size(); ++i) values[i] *= factors[i / run % factors.size()];
  return Stored(Tensor(tensor.shape(), values));
}

TEST(FaithfulValues, HoldEachGgmlTypeToItsOwnError) {
  const Tensor source = SourceOfBlocks();
  for (const std::string& name : RoundingData("blocks.safetensors").Except("source").names()) {
    SCOPED_TRACE(name);
    const Tensor blocks = QuantisedAs(name);
    EXPECT_THAT(Weight(blocks), IsFaithfulTo(Weight(source)));
    // Without the row that has an outlier, which would hide the others.
    const Checkpoint ours = Weight(blocks.Slice(0, 4, 16));
    const Tensor theirs = source.Slice(0, 4, 16);
    const Checkpoint moved =
        Weight(MovedBy(1.6 * Compare(ours, Weight(theirs)).pooled->relerr, theirs));
    EXPECT_THAT(Rejection(ours, IsFaithfulTo(moved)), HasSubstr(name.substr(0, name.find('.'))));
    EXPECT_THAT(ours, IsFaithfulTo(moved, {.slack = 2}));
  }
}

TEST(FaithfulValues, HoldEachSchemeToItsOwnError) {
  const Checkpoint source = RoundingData("source");
  const std::string name = "model.layers.0.mlp.gate_proj.weight";
  for (const char* scheme : {"fp8", "int4", "nf4", "nvfp4", "mlx-8", "gptq"}) {
    SCOPED_TRACE(scheme);
    const Checkpoint model = RoundingData(scheme);
    EXPECT_THAT(model, IsFaithfulTo(source));
    const double error = Compare(Dequantized(model), source).at(name).distance->relerr;
    const Checkpoint moved = source.With(name, MovedBy(2.5 * error, source.at(name)));
    EXPECT_THAT(Rejection(model, IsFaithfulTo(moved)),
                AllOf(HasSubstr("1 of 12"), HasSubstr(name)));
  }
}

TEST(FaithfulValues, KnowTheWeightsOfOnnxRuntime) {
  const Checkpoint source = Checkpoint::Open(DataPath("onnx/source.safetensors"));
  const Checkpoint larger = source.MapTensors([](const std::string&, const Tensor& tensor) {
    return tensor.shape().size() == 2 ? Stored(1.3 * tensor) : tensor;
  });
  for (const char* file : {"traced", "dynamic_u8", "dynamic_channels", "qdq_channels", "nbits"}) {
    const Checkpoint onnx = Checkpoint::Open(DataPath("onnx") / (std::string(file) + ".onnx"));
    EXPECT_THAT(onnx, AllOf(IsFaithfulTo(source), Not(IsFaithfulTo(larger)))) << file;
  }
}

TEST(FaithfulValues, AllowAFloatOnlyItsRounding) {
  const Tensor wide = Gaussian({8, 32}, 1);
  const auto faithful = IsFaithfulTo(Weight(wide));
  for (const DType dtype : {DType::kF64, DType::kF16, DType::kBF16, DType::kF8_E4M3}) {
    EXPECT_THAT(Weight(wide.Cast(dtype)), faithful);
  }
  const auto through = [&](DType first, DType then) {
    return Weight(Tensor(wide.shape(), Values(wide.Cast(first))).Cast(then));
  };
  EXPECT_THAT(through(DType::kF16, DType::kF32), faithful);
  EXPECT_THAT(through(DType::kF16, DType::kBF16), faithful);
  EXPECT_THAT(Rejection(through(DType::kBF16, DType::kF32), faithful), HasSubstr("BF16"));
  const float next = std::nextafter(static_cast<float>(Values(wide)[37]), 1.0F);
  EXPECT_THAT(Rejection(Weight(Spliced(wide, 37, {next})), faithful), HasSubstr("at [1,5]"));
  EXPECT_THAT(Rejection(Weight(Stored(1.02 * wide)), IsFaithfulTo(Weight(wide), {.slack = 100})),
              HasSubstr("scaled by 1.02"));
  const auto counts = [](int last) { return Weight(Tensor::From({2}, std::vector{1, last})); };
  EXPECT_THAT(counts(1000), AllOf(IsFaithfulTo(counts(1000)), Not(IsFaithfulTo(counts(1001)))));
}

// These are larger than a chunk, and their rows do not divide one.
TEST(FaithfulValues, JudgeEachRowAndEachExpertAlone) {
  const Tensor table = Gaussian({400, 96}, 2);
  const auto with_row = [&](double relerr) {
    return AsQ4_0(Spliced(table, 341 * 96, Values(MovedBy(relerr, table.Slice(0, 341, 342)))));
  };
  EXPECT_THAT(
      Rejection(Only("lm_head.weight", with_row(0.3)), IsFaithfulTo(Only("lm_head.weight", table))),
      HasSubstr("1 of 400 rows fails: row 341 has"));
  EXPECT_THAT(Weight(with_row(0.3)), IsFaithfulTo(Weight(table)));
  const Tensor zeroed = AsQ4_0(Spliced(table, 96, std::vector(96, 0.0)));
  EXPECT_THAT(Rejection(Weight(zeroed), IsFaithfulTo(Weight(table))),
              HasSubstr("row 1 is all zero, with relerr 1 >"));

  const Tensor stack = table.Reshaped({20, 20, 96});
  const Tensor noisy = Spliced(stack, 17 * 20 * 96, Values(MovedBy(0.15, stack.Slice(0, 17, 18))));
  EXPECT_THAT(Rejection(Only("experts.w", AsQ4_0(noisy)), IsFaithfulTo(Only("experts.w", stack))),
              HasSubstr("1 of 20 experts fails: expert 17 has"));
}

TEST(FaithfulValues, LetRowsVanishOnlyIfTheirScalesMust) {
  const Tensor table = Spliced(Gaussian({4, 64}, 3), 0, std::vector(64, 1e-20));
  EXPECT_THAT(Only("wte.weight", AsQ4_0(table)), IsFaithfulTo(Only("wte.weight", table)));
  const Tensor small = Spliced(table, 0, std::vector(64, 1e-5));
  EXPECT_THAT(Only("wte.weight", AsQ4_0(table)), Not(IsFaithfulTo(Only("wte.weight", small))));
  const Tensor zeros = Stored(0 * table);
  EXPECT_THAT(Weight(AsQ4_0(zeros)), IsFaithfulTo(Weight(zeros)));
  EXPECT_THAT(Weight(AsQ4_0(table)), Not(IsFaithfulTo(Weight(zeros))));
  EXPECT_THAT(Weight(AsQ4_0(zeros)), Not(IsFaithfulTo(Weight(table), {.slack = 100})));
}

TEST(FaithfulValues, RejectAScaleThatTheNoiseWouldHide) {
  const Tensor source = Gaussian({64, 128}, 4);
  EXPECT_THAT(Rejection(Weight(AsQ4_0(1.08 * source)), IsFaithfulTo(Weight(source))),
              HasSubstr("scaled by 1.07"));
}

TEST(FaithfulValues, RejectTheCommonFaults) {
  const Checkpoint source(
      {{"a.weight", Gaussian({32, 64}, 5)}, {"b.weight", Gaussian({32, 64}, 6)}});
  const Checkpoint blocks =
      source.MapTensors([](const std::string&, const Tensor& t) { return AsQ4_0(t); });
  EXPECT_TRUE(RejectsMutations(source, IsFaithfulTo(source), CommonFaults()));
  EXPECT_TRUE(RejectsMutations(blocks.InMemory(), IsFaithfulTo(source), CommonFaults()));
}

TEST(FaithfulValues, NameAZeroPointThatIsOffByOne) {
  const Checkpoint source = Dequantized(Checkpoint::Open(DataPath("schemes/gptq-4"))).InMemory();
  const TempDir dir;
  dir.Write("model.safetensors", ReadFile(DataPath("schemes/gptq-4/model.safetensors")));
  dir.Write("config.json", R"({"quantization_config": {"quant_method": "gptq", "bits": 4,
      "group_size": 24, "checkpoint_format": "gptq_v2"}})");
  EXPECT_THAT(Rejection(Checkpoint::Open(dir.path()), IsFaithfulTo(source)),
              HasSubstr("every zero point is off by one, too low"));
}

// GPTQ's errors are larger in every weight, and much larger in a few.
TEST(FaithfulValues, WidenTheBoundOnlyIfTheWholeModelIsCompensated) {
  const TempDir dir;
  for (const char* file : {"model.safetensors", "config.json"}) {
    dir.Write(file, ReadFile(DataPath("rounding/int4") / file));
  }
  const Checkpoint model = Checkpoint::Open(dir.path());
  const Checkpoint source = RoundingData("source");
  const std::string worst = "model.layers.0.self_attn.k_proj.weight";
  const auto moved = [&](double others) {
    return source.MapTensors([=](const std::string& name, const Tensor& tensor) {
      return name.ends_with("_proj.weight") ? MovedBy(name == worst ? 0.15 : others, tensor)
                                            : tensor;
    });
  };
  EXPECT_THAT(Rejection(model, IsFaithfulTo(moved(0.08))), HasSubstr("keep its recipe.yaml"));
  dir.Write("recipe.yaml", "AWQModifier:\nQuantizationModifier:\n");
  EXPECT_THAT(model, Not(IsFaithfulTo(moved(0.08))));
  dir.Write("recipe.yaml", "SmoothQuantModifier:\nGPTQModifier:\n");
  EXPECT_THAT(model, IsFaithfulTo(moved(0.08)));
  EXPECT_THAT(Rejection(model, IsFaithfulTo(moved(0))), HasSubstr("1 of 12 tensors"));
  EXPECT_THAT(Rejection(model, IsFaithfulTo(moved(0.2))), HasSubstr("7 of 12 tensors"));
}

TEST(FaithfulValues, SpareARowOnlyIfGptqCouldHaveLeftIt) {
  const Tensor source = Gaussian({128, 256}, 8);
  const Tensor row = source.Slice(0, 0, 1);
  const auto is_spared = [&](const Tensor& changed) {
    const detail::Counterpart pair = {"w", {}, AsQ4_0(Spliced(source, 0, Values(changed))), source};
    return detail::Assess(pair, {.spares_rows = true}).holds();
  };
  EXPECT_TRUE(is_spared(MovedBy(2, row)));
  for (const double factor : {0, -1, 5}) EXPECT_FALSE(is_spared(factor * row)) << factor;
}

TEST(FaithfulValues, HoldAMergeToItsUpdate) {
  const Checkpoint base = Checkpoint::Open(DataPath("adapters/bases/llama"));
  const Checkpoint merged = Merged(base, Checkpoint::Open(DataPath("adapters/plain")));
  const Checkpoint by_peft = Checkpoint::Open(DataPath("adapters/merged/plain.safetensors"));
  const Checkpoint changed = merged.SharedWith(by_peft);
  EXPECT_THAT(by_peft, IsFaithfulTo(changed));
  EXPECT_THAT(1.001 * by_peft, Not(IsFaithfulTo(changed)));
  EXPECT_THAT(Rejection(base, IsFaithfulTo(merged)), HasSubstr("the adapter was not merged"));
}

class Folds : public ::testing::Test {
 protected:
  Folds() {
    std::uint64_t seed = 10;
    for (const char* name : {"gate", "up", "down"})
      source_[Matrix(name)] = Gaussian({64, 64}, ++seed);
    source_[kNorm] =
        Stored(Gaussian({64}, 20, DType::kF32, 0.1).Map([](double x) { return 1 + x; }));
    folded_ = source_;
    Fold(kNorm, {Matrix("gate"), Matrix("up")}, 21);
    Fold(Matrix("up"), {Matrix("down")}, 22);
  }

  static std::string Matrix(const std::string& name) {
    return "layers.0.mlp." + name + "_proj.weight";
  }

  void Fold(const std::string& feeder, const std::vector<std::string>& readers, std::uint64_t seed,
            double spread = 0.4) {
    const Tensor logs = Gaussian({64}, seed, DType::kF32, spread);
    const auto factors = [&](double sign) {
      return Values(logs.Map([=](double x) { return std::exp(sign * x); }));
    };
    folded_[feeder] = TimesFactors(folded_[feeder], factors(-1), true);
    for (const std::string& reader : readers)
      folded_[reader] = TimesFactors(folded_[reader], factors(1), false);
  }

  static Checkpoint Quantised(Named tensors) {
    for (auto& [name, tensor] : tensors) tensor = name == kNorm ? tensor : AsQ4_0(tensor);
    return Checkpoint(tensors);
  }

  std::string RejectionWith(Named tensors, const std::string& name, const Tensor& tensor) const {
    tensors[name] = tensor;
    return Rejection(Quantised(tensors), IsFaithfulTo(Checkpoint(source_)));
  }

  static constexpr const char* kNorm = "layers.0.post_attention_layernorm.weight";
  Named source_;
  Named folded_;
};

TEST_F(Folds, AreFaithfulWithBothHalves) {
  EXPECT_THAT(Rejection(Quantised(folded_), Not(IsFaithfulTo(Checkpoint(source_)))),
              HasSubstr("2 sets of factors that cancel"));
  EXPECT_THAT(Checkpoint(folded_), IsFaithfulTo(Checkpoint(source_)));
  EXPECT_THAT(RoundingData("smoothquant"), IsFaithfulTo(RoundingData("source")));
}

TEST_F(Folds, AreNotWithOneHalf) {
  EXPECT_THAT(RejectionWith(folded_, kNorm, source_[kNorm]),
              AllOf(HasSubstr("gate_proj"), HasSubstr("no other tensor makes up for it")));
  EXPECT_THAT(RejectionWith(source_, kNorm, folded_[kNorm]), HasSubstr(kNorm));
  EXPECT_THAT(RejectionWith(folded_, Matrix("gate"), source_[Matrix("gate")]), HasSubstr("fail"));
  EXPECT_THAT(RejectionWith(folded_, Matrix("down"), source_[Matrix("down")]),
              HasSubstr("up_proj"));
}

TEST_F(Folds, HideNoOtherFault) {
  EXPECT_THAT(RejectionWith(source_, kNorm, Stored(1.01 * source_[kNorm])),
              HasSubstr("scaled by 1.01"));
  EXPECT_THAT(RejectionWith(folded_, kNorm, Stored(1.09 * folded_[kNorm])), HasSubstr("gate_proj"));
  EXPECT_THAT(
      RejectionWith(folded_, kNorm, Spliced(folded_[kNorm], 5, {1.3 * Values(folded_[kNorm])[5]})),
      HasSubstr("column 5 is scaled by 1."));
  EXPECT_THAT(RejectionWith(folded_, Matrix("down"), MovedBy(0.2, folded_[Matrix("down")])),
              AllOf(HasSubstr("1 of 4 tensors"), HasSubstr("down_proj")));
}

TEST_F(Folds, MayBeMild) {
  folded_ = source_;
  Fold(kNorm, {Matrix("gate"), Matrix("up")}, 23, 0.02);
  EXPECT_THAT(Quantised(folded_), IsFaithfulTo(Checkpoint(source_)));
  EXPECT_THAT(RejectionWith(source_, kNorm, folded_[kNorm]), HasSubstr(kNorm));
}

TEST_F(Folds, MustFitTheArchitecture) {
  const auto holds_as = [&](const std::string& family) {
    const TempDir dir;
    dir.Write("config.json", R"({"model_type": ")" + family + R"("})");
    dir.Write("model.safetensors", ReadFile(DataPath("rounding/source/model.safetensors")));
    const Checkpoint source = Checkpoint::Open(dir.path());
    return IsFaithfulTo(source).Matches(RoundingData("smoothquant"));
  };
  EXPECT_TRUE(holds_as("llama"));
  EXPECT_FALSE(holds_as("gemma"));  // Its norms multiply by 1 + weight.

  const char* const after = "layers.0.post_feedforward_layernorm.weight";  // As in OLMo 2.
  folded_[after] = source_[after] = source_[kNorm];
  EXPECT_THAT(Checkpoint(folded_), Not(IsFaithfulTo(Checkpoint(source_))));
}

TEST_F(Folds, FollowAValueHeadToEachHeadThatSharesIt) {
  const Tensor values = Gaussian({16, 64}, 30);
  const Tensor output = Gaussian({64, 32}, 31);
  std::vector<double> divisors;
  std::vector<double> factors(32);
  for (int i = 0; i < 16; ++i) {
    factors[i / 8 * 16 + i % 8] = factors[i / 8 * 16 + i % 8 + 8] = 0.5 + 0.1 * i;
    divisors.push_back(1 / (0.5 + 0.1 * i));
  }
  const auto holds_with_heads_of = [&](std::int64_t size) {
    std::vector<detail::AssessedPair> layer;
    for (const detail::Counterpart& pair : std::vector<detail::Counterpart>{
             {"layers.0.v_proj.weight", {}, AsQ4_0(TimesFactors(values, divisors, true)), values},
             {"layers.0.o_proj.weight",
              {},
              AsQ4_0(TimesFactors(output, factors, false)),
              output}}) {
      layer.push_back({pair, detail::Assess(pair, {})});
    }
    detail::SeeThroughFolds(layer, {.head_size = size}, 1, 1);
    return layer[0].assessment.holds() && layer[1].assessment.holds();
  };
  EXPECT_TRUE(holds_with_heads_of(8));
  EXPECT_FALSE(holds_with_heads_of(16));
}

TEST(PeaksOfGroups, AreTheLargestMagnitudes) {
  std::mt19937 random(16);
  ForEachSimdTarget([&] {
    for (const DType dtype : {DType::kF32, DType::kBF16, DType::kF16}) {
      const std::int64_t size = 1 + random() % 9000;
      const std::int64_t group = std::int64_t{2} << random() % 10;
      const Tensor tensor = Gaussian({size}, random(), dtype);
      std::vector<float> expected((size + group - 1) / group);
      const std::vector<double> values = Values(tensor);
      for (std::int64_t i = 0; i < size; ++i) {
        expected[i / group] = std::max<float>(expected[i / group], std::abs(values[i]));
      }
      const std::string bytes =
          detail::ReadString(*detail::BytesOf(tensor), 0, detail::Info(dtype).BytesOf(size));
      EXPECT_EQ(detail::PeaksOfGroups(dtype, std::as_bytes(std::span(bytes)), group), expected);
    }
  });
}

}  // namespace
}  // namespace ckptest::test

// Each cause is found, exactly and under 4-bit noise, and is put into words.
#include <algorithm>
#include <limits>
#include <utility>

#include "ckptest/matchers/comparison.h"
#include "support/diagnosing.h"
#include "tensor/data.h"

namespace ckptest::test {
namespace {

using ::testing::HasSubstr;

Tensor Relabelled(const Tensor& tensor, DType dtype) {
  return detail::MakeTensor({dtype, tensor.shape(), detail::BytesOf(tensor)});
}

Tensor Concatenated(const Tensor& grouped, std::int64_t groups, std::vector<std::int64_t> rows) {
  return JoinRows(1, grouped.SplitRows(groups, std::move(rows)));
}

TEST(Transposed, WhetherOrNotTheShapeShowsIt) {
  const Tensor square = Gaussian({64, 64}, 1);
  const Tensor tall = Gaussian({320, 96}, 2);
  const Cause cause = Cause::kTransposed;
  ExpectCause(square.Transposed(), square, cause, "values are transposed;");
  ExpectCause(tall.Transposed(), tall, cause, "values are transposed;");
  ExpectCause(tall.Transposed().Reshaped({320, 96}), tall, cause, "though the shape is not");
  ExpectCause(tall.Reshaped({96, 320}).Transposed(), tall, cause, "taken for [96,320]");
  const Tensor column = Gaussian({64, 1}, 3);
  ExpectCause(column.Transposed(), column, cause, "an axis of length 1");
}

TEST(Transposed, InStacksAndConvolutions) {
  const Tensor experts = Gaussian({8, 64, 64}, 1);
  ExpectCause(experts.Transposed(), experts, Cause::kTransposed, "values are transposed");
  ExpectCause(Spliced(experts, 3 * 4096, Values(experts.Slice(0, 3, 4).Transposed())), experts,
              Cause::kTransposed, "in some matrices");
  const Tensor kernel = Gaussian({16, 32, 3, 3}, 2);
  ExpectCause(kernel.Permuted({0, 2, 3, 1}), kernel, Cause::kTransposed, "order [0,2,3,1]");
}

TEST(Transposed, InComplexMatrices) {
  const Tensor complex =
      detail::MakeTensor({DType::kC64, {24, 24}, detail::BytesOf(Gaussian({24, 48}, 1))});
  EXPECT_THAT(DiagnosePair(complex.Transposed(), complex),
              Blames(Cause::kTransposed, "relerr is 0"));
}

TEST(RopePermuted, WithItsDirectionAndHeadSize) {
  for (const std::int64_t head : {8, 16, 64, 80, 96, 128, 256}) {
    const std::string size = "(head size " + std::to_string(head) + ")";
    for (const Shape& shape : {Shape{head, 32}, {6 * head, 32}, {12 * head}, {3, 2 * head, 32}}) {
      const Tensor weights = Gaussian(shape, head);
      const Tensor pairs = RopePermuted(weights, head);
      ExpectCause(pairs, weights, Cause::kRopePermuted, "permuted from halves to pairs " + size);
      ExpectCause(weights, pairs, Cause::kRopePermuted, "permuted from pairs to halves " + size);
    }
  }
}

TEST(RopePermuted, TwiceOrInPart) {
  const Tensor fused = Gaussian({12 * 32, 64}, 1);
  ExpectCause(RopePermuted(RopePermuted(fused, 32), 32), fused, Cause::kRopePermuted, "twice");
  const std::vector<Tensor> qkv = fused.SplitRows(1, {320, 32, 32});
  ExpectCause(JoinRows(1, {qkv[0], RopePermuted(qkv[1], 32), qkv[2]}), fused, Cause::kRopePermuted,
              "in some heads, rows are RoPE-permuted from halves to pairs (head size 32)");
  const std::vector<Tensor> halves = fused.SplitRows(6, {32, 32});
  ExpectCause(JoinRows(6, {RopePermuted(halves[0], 32), halves[1]}), fused, Cause::kRopePermuted,
              "RoPE-permuted");
}

TEST(RowsRegrouped, ForAnyGroupsAndRatio) {
  struct Geometry {
    std::int64_t groups, queries, head;
  };
  for (const Geometry geometry : {Geometry{2, 4, 8},
                                  {8, 4, 16},
                                  {4, 7, 32},
                                  {12, 1, 64},
                                  {6, 3, 80},
                                  {2, 16, 96},
                                  {5, 2, 32},
                                  {2, 1, 16}}) {
    const std::vector<std::int64_t> rows = {geometry.queries * geometry.head, geometry.head,
                                            geometry.head};
    const std::int64_t total = geometry.groups * (rows[0] + 2 * geometry.head);
    const std::string groups = " (" + std::to_string(geometry.groups) + " groups of ";
    for (const Shape& shape : {Shape{total, 32}, {total}}) {
      const Tensor grouped = Gaussian(shape, total);
      const Tensor concatenated = Concatenated(grouped, geometry.groups, rows);
      ExpectCause(concatenated, grouped, Cause::kRowsRegrouped, "not grouped" + groups);
      ExpectCause(grouped, concatenated, Cause::kRowsRegrouped, "not concatenated" + groups);
    }
  }
}

TEST(RowsRegrouped, WhenPartsAreExchanged) {
  const Cause cause = Cause::kRowsRegrouped;
  const Tensor fused = Gaussian({576, 64}, 1);
  const std::vector<Tensor> gate_up = fused.SplitRows(1, {288, 288});
  const Tensor up_gate = JoinRows(1, {gate_up[1], gate_up[0]});
  ExpectCause(up_gate, fused, cause, "rows are regrouped: the two halves are exchanged (288+288)");
  ExpectCause(up_gate.Transposed(), fused.Transposed(), cause, "columns are regrouped");
  ExpectCause(JoinRows(288, gate_up), fused, cause, "288 groups of 1+1");
  const std::vector<Tensor> qkv = fused.SplitRows(1, {512, 32, 32});
  ExpectCause(JoinRows(1, {qkv[0], qkv[2], qkv[1]}), fused, cause, "order q, v, k (512+32+32)");
}

TEST(RowsRegrouped, InStacksOfExperts) {
  const Tensor experts = Gaussian({6, 96, 32}, 1);
  const std::vector<Tensor> halves = experts.Reshaped({-1, 32}).SplitRows(6, {48, 48});
  ExpectCause(JoinRows(6, {halves[1], halves[0]}).Reshaped({6, 96, 32}), experts,
              Cause::kRowsRegrouped, "halves are exchanged");
  const Tensor copied = Spliced(experts, 3072, Values(experts.Slice(0, 4, 5)));
  ExpectCause(Spliced(copied, 4 * 3072, Values(experts.Slice(0, 1, 2))), experts,
              Cause::kRowsRegrouped, "1 and 4 are exchanged");
}

TEST(Swapped, NamesTheOtherTensor) {
  std::map<std::string, Tensor> tensors;
  for (int i = 10; i < 50; ++i) tensors["w" + std::to_string(i)] = Gaussian({32, 64}, i);
  const Checkpoint reference(tensors);
  const Checkpoint copied = reference.With("w12", AsQ4_0(reference.at("w47")));
  EXPECT_THAT(Diagnose(copied, reference, "w12"), Blames(Cause::kSwapped, "are those of w47"));
  const Checkpoint swapped = copied.With("w47", reference.at("w12"));
  EXPECT_EQ(Diagnose(swapped, reference, "w47").detail,
            "values are swapped with those of w12; undone, relerr is 0");
}

TEST(Swapped, BetweenNormsThatAreAlike) {
  const Tensor first = Plus(1, Gaussian({256}, 1));
  const Tensor second = Plus(1, Gaussian({256}, 2));
  EXPECT_THAT(Diagnose(Checkpoint({{"a", second}, {"b", first}}),
                       Checkpoint({{"a", first}, {"b", second}}), "a"),
              Blames(Cause::kSwapped));
}

TEST(Scaled, GivesTheFactor) {
  const Tensor weights = Gaussian({96, 64}, 1);
  EXPECT_EQ(DiagnosePair(0.125 * weights, weights).detail,
            "values are scaled by 0.125 (1/8); undone, relerr is 0");
  ExpectCause(448 * weights, weights, Cause::kScaled, "scaled by 44");
  ExpectCause(-weights, weights, Cause::kScaled, "scaled by -");
  ExpectCause(1.41 * weights, weights, Cause::kScaled, "scaled by 1.4");
  EXPECT_THAT(DiagnosePair(1.001 * weights, weights), Blames(Cause::kScaled, "by 1.001"));
  const Tensor norm = Plus(1, Gaussian({512}, 2));
  EXPECT_THAT(DiagnosePair(2 * norm, norm), Blames(Cause::kScaled, "by 2"));
}

TEST(Scaled, InOneExpert) {
  const Tensor experts = Gaussian({8, 32, 64}, 1);
  ExpectCause(Spliced(experts, 5 * 2048, Values(30 * experts.Slice(0, 5, 6))), experts,
              Cause::kScaled, "from [5,0,");
}

TEST(Shifted, GivesTheOffset) {
  for (const double sigma : {0.02, 0.1, 0.4}) {
    const Tensor norm = Plus(1, Gaussian({512}, 1, DType::kF32, sigma));
    ExpectCause(Plus(1, norm), norm, Cause::kShifted, "shifted by +");
    ExpectCause(Plus(-1, norm), norm, Cause::kShifted, "shifted by -");
  }
  const Tensor zeros({64}, std::vector<double>(64));
  EXPECT_EQ(DiagnosePair(Plus(1, zeros), zeros).detail,
            "values are shifted by +1; undone, relerr is 0");
  EXPECT_THAT(DiagnosePair(Plus(2, zeros), Plus(1, zeros)), Blames(Cause::kShifted));
}

TEST(Narrowed, NamesTheType) {
  const Tensor weights = Gaussian({96, 64}, 1);
  const Tensor through_bf16 = weights.Cast(DType::kBF16).Cast(DType::kF32);
  EXPECT_EQ(DiagnosePair(through_bf16, weights).detail,
            "values were narrowed through BF16; undone, relerr is 0");
  EXPECT_THAT(DiagnosePair(weights, through_bf16), Blames(Cause::kNarrowed, "the reference's"));
  EXPECT_THAT(DiagnosePair(weights.Cast(DType::kF16), weights), Blames(Cause::kNarrowed, " F16"));
  const Tensor half = weights.Cast(DType::kF16);
  EXPECT_THAT(DiagnosePair(half.Cast(DType::kBF16).Cast(DType::kF16), half),
              Blames(Cause::kNarrowed, "BF16"));
}

TEST(Narrowed, ByTruncation) {
  const Tensor weights = Gaussian({96, 64}, 1);
  const Tensor high_halves =
      detail::MakeTensor({DType::kBF16, {96, 64, 2}, detail::BytesOf(weights)}).Slice(2, 1, 2);
  EXPECT_THAT(DiagnosePair(high_halves.Reshaped({96, 64}), weights),
              Blames(Cause::kNarrowed, "truncation"));
}

TEST(Narrowed, ExplainsAnOverflow) {
  const Tensor weights = Spliced(Gaussian({96, 64}, 1), 70, {1e6});
  EXPECT_THAT(DiagnosePair(weights.Cast(DType::kF16), weights), Blames(Cause::kNarrowed, " F16"));
}

Tensor ClampedTo(double lowest, double highest, const Tensor& tensor) {
  return tensor.Map([=](double value) { return std::clamp(value, lowest, highest); });
}

TEST(Clamped, NamesTheRange) {
  const Tensor variances = Spliced(Plus(1, Gaussian({64}, 1)), 3, {9e4, 1, 2e5});
  EXPECT_EQ(DiagnosePair(ClampedTo(-65504, 65504, variances), variances).detail,
            "values are clamped to the range of F16, -65504 to 65504; undone, relerr is 0");
  const auto expect = [](double lowest, double highest, const std::string& words) {
    const Tensor wide = Gaussian({32, 64}, 2, DType::kF64, highest);
    const Tensor clamped = ClampedTo(lowest, highest, wide);
    EXPECT_THAT(DiagnosePair(clamped, wide), Blames(Cause::kClamped, words));
  };
  expect(-448, 448, "F8_E4M3, -448 to 448");
  expect(-240, 240, "F8_E4M3FNUZ,");
  expect(-57344, 57344, "F8_E5M2,");
  expect(-6, 6, "F4,");
  expect(-128, 127, "I8, -128 to 127");
  expect(-127, 127, "I8, -127 to 127");
  expect(0, 255, "U8, 0 to 255");
  expect(-32768, 32767, "I16,");
  expect(-0x1p31, 0x1p31 - 1, "I32, -2147483648 to 2147483647");
}

TEST(Clamped, WhateverItIsStoredAsAndHoweverFewWereCut) {
  for (const Shape& shape : {Shape{64}, {96, 64}, {320, 256}}) {
    for (const auto& [limit, dtype] : {std::pair{65504.0, DType::kF16}, {448.0, DType::kF8_E4M3}}) {
      const Tensor weights = Spliced(Gaussian(shape, 1, DType::kF32, 1), 37, {-3 * limit});
      const Tensor clamped = ClampedTo(-limit, limit, weights).Cast(dtype);
      const std::string words = "range of " + std::string(Name(dtype)) + ",";
      ExpectCause(clamped, weights, Cause::kClamped, words);
      for (const DType stored : {DType::kF32, DType::kBF16}) {
        EXPECT_THAT(DiagnosePair(clamped.Cast(stored), weights), Blames(Cause::kClamped, words));
      }
    }
  }
}

TEST(Reinterpreted, NamesBothTypes) {
  const Tensor half = Gaussian({96, 64}, 1, DType::kF16);
  const Tensor brain = Gaussian({96, 64}, 2, DType::kBF16);
  const Tensor single = Gaussian({96, 64}, 3);
  const Cause cause = Cause::kReinterpreted;
  EXPECT_EQ(DiagnosePair(Relabelled(half, DType::kBF16), half).detail,
            "F16 bits are reinterpreted as BF16; undone, relerr is 0");
  EXPECT_THAT(DiagnosePair(Relabelled(brain, DType::kF16).Cast(DType::kF32), brain),
              Blames(cause, "BF16 bits are reinterpreted as F16"));
  EXPECT_THAT(DiagnosePair(Relabelled(brain, DType::kI16), brain), Blames(cause, "as I16"));
  EXPECT_THAT(DiagnosePair(Relabelled(single, DType::kU32), single), Blames(cause, "as U32"));
  EXPECT_THAT(DiagnosePair(Relabelled(AsQ4_0(half).Cast(DType::kF16), DType::kBF16), half),
              Blames(cause));
}

TEST(Zeroed, WhollyOrInARun) {
  const Tensor weights = Gaussian({96, 64}, 1);
  ExpectCause(0 * weights, weights, Cause::kZeroed, "the whole tensor");
  EXPECT_EQ(DiagnosePair(Spliced(weights, 1000, std::vector<double>(2100)), weights).detail,
            "zeroed from [15,40] to [48,27], 2,100 values; elsewhere, relerr is 0");
  ExpectCause(Spliced(weights, 0, std::vector<double>(320)), weights, Cause::kZeroed, "from [0,0]");
  ExpectCause(Spliced(weights, 128, std::vector<double>(6016)), weights, Cause::kZeroed,
              "to [95,63]");
}

TEST(LocalDamage, OfAnySize) {
  const Tensor weights = Gaussian({96, 64}, 1);
  const auto garbage = [&](std::int64_t count, double sigma) {
    return Spliced(weights, 777, Values(Gaussian({count}, 2, DType::kF32, sigma)));
  };
  for (const double sigma : {0.02, 1e3, 1e30}) {
    EXPECT_THAT(
        DiagnosePair(garbage(18, sigma), weights),
        Blames(Cause::kLocalDamage, "[12,9] to [12,26], 18 values; elsewhere, relerr is 0"));
  }
  ExpectCause(garbage(18, 1e3), weights, Cause::kLocalDamage, "from [12,");
  ExpectCause(garbage(512, 0.02), weights, Cause::kLocalDamage, "from [12,");
  const Tensor poisoned =
      Spliced(AsQ4_0(weights).Cast(DType::kF32), 6143, {std::numeric_limits<double>::quiet_NaN()});
  EXPECT_THAT(DiagnosePair(poisoned, weights),
              Blames(Cause::kLocalDamage, "at [95,63], 1 value; elsewhere, relerr is 0.08"));
}

TEST(LocalDamage, GivesTheBytesInTheFile) {
  const TempDir dir;
  const Tensor weights = Gaussian({96, 64}, 1);
  std::string file = SafetensorsOf(Checkpoint({{"w", weights}}));
  const std::size_t begin = file.size() - 400;
  file.replace(begin, 72, 72, '\x7B');
  const Tensor damaged = Checkpoint::Open(dir.Write("model.safetensors", file)).at("w");
  const std::string range =
      "bytes [" + std::to_string(begin) + ", " + std::to_string(begin + 72) + ") of model.";
  EXPECT_THAT(DiagnosePair(damaged, weights), Blames(Cause::kLocalDamage, range));
  EXPECT_THAT(DiagnosePair(damaged.Cast(DType::kF64), weights).detail, Not(HasSubstr("bytes")));
}

// Each tensor of the file is named after its fault, and was quantised by libggml.
TEST(Diagnosis, SeesThroughQ4_K) {
  const Checkpoint file = Checkpoint::Open(DataPath("diagnosis/q4_k.gguf"));
  const Tensor reference = file.at("reference");
  for (const std::string& name : file.Except("reference").names()) {
    const Diagnosis found = DiagnosePair(file.at(name), reference);
    EXPECT_EQ(Name(found.cause), name.substr(0, name.find('.'))) << name << ": " << found.detail;
  }
  EXPECT_THAT(DiagnosePair(file.at("rope-permuted"), file.at("unknown.plain")),
              Blames(Cause::kRopePermuted, "head size 16"));
}

// Over a narrow range of values, a factor, an offset and relabelled bits do much the same.
TEST(Diagnosis, PrefersTheCauseThatLeavesTheLeastError) {
  for (const double level : {0.3, 1.0, 3.0, 8.0}) {
    for (const double spread : {0.03, 0.2}) {
      SCOPED_TRACE(::testing::Message() << level << " give or take a share of " << spread);
      const Tensor norm = Plus(level, Gaussian({384}, 1, DType::kF32, level * spread));
      for (const double factor : {0.25, 0.5, 2.0, 4.0}) {
        EXPECT_THAT(DiagnosePair(factor * norm, norm), Blames(Cause::kScaled));
        EXPECT_THAT(DiagnosePair((factor * norm).Cast(DType::kBF16), norm), Blames(Cause::kScaled));
        EXPECT_THAT(DiagnosePair(Plus(factor * level, norm), norm), Blames(Cause::kShifted));
      }
      const Tensor brain = norm.Cast(DType::kBF16);
      EXPECT_THAT(DiagnosePair(Relabelled(brain, DType::kF16), brain),
                  Blames(Cause::kReinterpreted));
    }
  }
  const Tensor weights = Gaussian({32, 64}, 1);
  const Tensor other = 2 * weights + 0.2 * Gaussian({32, 64}, 2);
  const Checkpoint reference({{"a", weights}, {"b", other}});
  EXPECT_THAT(DiagnosePair(other, weights), Blames(Cause::kScaled));
  EXPECT_THAT(Diagnose(reference.With("a", other), reference, "a"), Blames(Cause::kSwapped));
  EXPECT_THAT(Diagnose(reference.With("a", 2 * weights), reference.With("b", 2 * weights), "a"),
              Blames(Cause::kScaled))
      << "of equals, the simpler";
}

TEST(Diagnosis, IsPartOfEveryFailedComparison) {
  const Tensor weights = Gaussian({256, 128}, 1);
  for (const Tensor& actual : {AsQ4_0(RopePermuted(weights, 64)), weights.Transposed(), 3 * weights,
                               Spliced(weights, 20000, {5, 6, 7})}) {
    const Diagnosis found = DiagnosePair(actual, weights);
    ASSERT_NE(found.cause, Cause::kUnknown);
    const auto says_so = HasSubstr("likely cause: " + found.detail);
    EXPECT_THAT(Rejection(actual, TensorNear(weights, {.relerr = 1e-6})), says_so);
    EXPECT_THAT(Rejection(Checkpoint({{"w", actual}}), IdenticalTo(Checkpoint({{"w", weights}}))),
                says_so);
  }
}

TEST(Diagnosis, NamesItsCauses) {
  EXPECT_EQ(Name(Cause::kUnknown), "unknown");
  EXPECT_EQ(Name(Cause::kRowsRegrouped), "rows-regrouped");
  EXPECT_EQ(Name(Cause::kClamped), "clamped");
  EXPECT_EQ(::testing::PrintToString(Cause::kLocalDamage), "local-damage");
}

TEST(Diagnosis, NeedsTheTensorOnBothSides) {
  const Checkpoint one({{"w", Gaussian({4}, 1)}});
  EXPECT_THAT([&] { Diagnose(one, one, "v"); }, ThrowsWith<UsageError>("v"));
}

}  // namespace
}  // namespace ckptest::test

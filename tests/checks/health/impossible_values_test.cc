#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "ckptest/matchers/health.h"
#include "patients.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using ::testing::HasSubstr, ::testing::Not;

TEST(HealthOfEmptyTensors, AWeightOfShapeZeroFails) {
  const Tensor empty({0}, {});
  const Checkpoint model = Just("norm.weight", Constant({8}, 1));
  for (const char* name : {"up.weight", "attn.in_proj_weight", "experts.down_proj",
                           "q.lora_A.default.weight", "lstm.weight_hh_l0"}) {
    EXPECT_THAT(Complaint(model.With(name, empty)), HasSubstr("[0] is empty")) << name;
    EXPECT_THAT(Just(name, empty), Not(LooksHealthy())) << name;
  }
  for (const char* name : {"scaled_fp8", "up._extra_state", "up.bias", "up.weight_g_idx",
                           "weight_fake_quant.min_val"}) {
    EXPECT_THAT(model.With(name, empty), LooksHealthy()) << name;
  }
  EXPECT_THAT(model.With("pruned.weight", Tensor({0, 8}, {})), LooksHealthy());
}

TEST(HealthOfFusedExperts, PackedCodesAreKnownByAnyCompanion) {
  std::vector<std::byte> bytes = RandomBytes(4 * 16 * 32, 1);
  const auto model = [&] {
    return Just("experts.up_proj", Tensor::FromBytes(DType::kU8, {4, 16, 32}, bytes))
        .With("experts.up_proj_weight_scale", Constant({4, 16, 4}, 2).Cast(DType::kF8_E4M3));
  };
  EXPECT_THAT(model(), LooksHealthy());
  std::fill_n(bytes.begin() + 1024, 512, std::byte{0});
  EXPECT_THAT(Complaint(model()), HasSubstr("is all zero in expert 2"));
  EXPECT_THAT(model().Select("*up_proj"), LooksHealthy());  // Now they may be indices.
}

TEST(HealthOfFusedExperts, AZeroExpertShowsAmongAnyNumberOfPrunedRows) {
  constexpr std::int64_t kExpertValues = 8192 * 512;
  std::vector<std::byte> bytes(4 * kExpertValues);
  for (std::size_t at = 0; at < bytes.size(); at += 512) {
    std::fill_n(bytes.data() + at, 256, std::byte(0x20 + at / kExpertValues));
  }
  const auto model = [&] {
    return Just("experts.up_proj", Tensor::Borrow(DType::kF8_E4M3, {4, 16384, 256}, bytes));
  };
  EXPECT_THAT(model(), LooksHealthy());
  std::fill_n(bytes.data() + 3 * kExpertValues, kExpertValues, std::byte{0});
  EXPECT_THAT(Complaint(model()), HasSubstr("is all zero in expert 3"));
}

TEST(HealthOfNames, AMaskTokenIsNoMaskAndAProjectionOfAnEmbeddingIsNoTable) {
  const Tensor infinite = Filled(Gaussian({1, 64}, 1), 0, 16, -HUGE_VAL);
  EXPECT_THAT(Just("attention_mask", infinite), LooksHealthy());
  EXPECT_THAT(Complaint(Just("mask_token", infinite)), HasSubstr("16 -inf"));
  const Tensor weight = Gaussian({16, 16}, 2);
  EXPECT_THAT(
      Complaint(Just("r.0.time_emb_proj.weight", weight).With("r.1.time_emb_proj.weight", weight)),
      HasSubstr("is a duplicate"));
}

TEST(HealthOfIntegers, APassSaysThatNoRuleApplies) {
  const Checkpoint model = Just("norm.weight", Constant({8}, 1))
                               .With("position_ids", Tensor::From({2}, std::vector{0, 1}));
  EXPECT_THAT(Rejection(model, Not(LooksHealthy())),
              HasSubstr("in 2 tensors, of which 1 holds indices or the like"));
}

TEST(HealthOfVariances, NoneIsNegative) {
  const Tensor variances = Filled(Constant({70000}, 0.5), 3, 1, -0.0);
  const Tensor negative = Filled(variances, 69000, 2, -2e-5);
  for (const char* name :
       {"bn.running_var", "bn/moving_variance", "batch_stats.norm.var", "state.0.exp_avg_sq"}) {
    EXPECT_THAT(Just(name, variances), LooksHealthy()) << name;
    EXPECT_THAT(
        Complaint(Just(name, negative)),
        HasSubstr("2 negative values, which no variance has: the first is -2e-05 at [69000]"));
  }
  for (const char* name : {"bn.running_mean", "prior.log_var", "posterior.var", "fc_var.bias"}) {
    EXPECT_THAT(Just(name, negative), LooksHealthy()) << name;
  }
}

class HealthOfDeadScales : public ::testing::Test {
 protected:
  const Checkpoint matrix = Just("up.weight", Gaussian({64, 32}, 1, DType::kF8_E4M3, 50));
  const Checkpoint stack = Just("experts.up", Gaussian({4, 16, 32}, 1, DType::kF8_E4M3, 50));
};

TEST_F(HealthOfDeadScales, OneThatServesAWholeTensorMayNotBeZeroOrSubnormal) {
  for (const char* name : {"up.weight_scale", "up.input_scale", "attn.k_scale"}) {
    EXPECT_THAT(matrix.With(name, Constant({}, 1e-30)), LooksHealthy()) << name;
    EXPECT_THAT(Complaint(matrix.With(name, Constant({}, 0))),
                HasSubstr("F32[] is zero, and is the scale of a whole tensor"));
    EXPECT_THAT(Complaint(matrix.With(name, Constant({1}, 1e-42))), HasSubstr("subnormal (1e-42)"));
    EXPECT_THAT(matrix.With(name, Constant({1}, 1e-6).Cast(DType::kF16)), Not(LooksHealthy()));
  }
  EXPECT_THAT(matrix.With("logit_scale", Constant({}, 0)), LooksHealthy());
}

TEST_F(HealthOfDeadScales, SomeChannelsMayBeZeroButNotAll) {
  for (const Shape& shape : {Shape{64}, Shape{64, 1}, Shape{2, 32}}) {
    const Tensor zeros = Constant(shape, 0);
    EXPECT_THAT(matrix.With("up.weight_scale", Filled(zeros, 63, 1, 1e-3)), LooksHealthy());
    EXPECT_THAT(matrix.With("up.weight_scale", Constant(shape, 1e-5).Cast(DType::kF16)),
                LooksHealthy());
    EXPECT_THAT(Complaint(matrix.With("up.weight_scale", zeros)), HasSubstr("is all zero, so"));
  }
}

TEST_F(HealthOfDeadScales, EachExpertNeedsItsOwn) {
  for (const Shape& shape : {Shape{4}, Shape{4, 16}, Shape{4, 1, 1}, Shape{4, 2, 2}}) {
    const Tensor scales = Constant(shape, 1e-3);
    const std::int64_t each = scales.size() / 4;
    EXPECT_THAT(stack.With("experts.up_scale", scales), LooksHealthy());
    EXPECT_THAT(Complaint(stack.With("experts.up_scale", Filled(scales, 2 * each, each, 0))),
                HasSubstr("zero in expert 2,"));
    EXPECT_THAT(Complaint(stack.With("experts.up_scale", Filled(scales, each, each, 1))),
                HasSubstr("namesakes in expert 1:"));
  }
  EXPECT_THAT(Complaint(stack.With("experts.up_scale", Filled(Constant({4, 2}, 1e-3), 7, 1, 0))),
              HasSubstr("zero in expert 3,"));
}

TEST(HealthOfLeftovers, AddressesAreFoundWhateverTheyAreReadAs) {
  std::vector<std::uint64_t> heap(96);
  heap[0] = 0x000055D0'3C2A1B40;  // As F32, 0.0104 and a subnormal.
  heap[1] = 0x000055D0'3C2A2C80;
  heap[9] = 0x31;
  const std::span<const std::byte> view = std::as_bytes(std::span(heap));
  const std::vector<std::byte> bytes(view.begin(), view.end());
  for (const Tensor& head : {Tensor::FromBytes(DType::kF32, {2, 96}, bytes),
                             Tensor::FromBytes(DType::kF16, {1, 384}, bytes),
                             Tensor::FromBytes(DType::kBF16, {4, 96}, bytes)}) {
    EXPECT_THAT(Complaint(Just("score.weight", head)), HasSubstr("it holds memory addresses"));
  }
}

TEST(HealthOfLeftovers, SoAreRandomBitsAndSmallIntegers) {
  for (std::uint32_t seed = 0; seed < 8; ++seed) {
    for (const DType dtype : {DType::kF32, DType::kBF16, DType::kF16}) {
      const Tensor bits =
          Tensor::FromBytes(dtype, {2, 64}, RandomBytes(dtype == DType::kF32 ? 512 : 256, seed));
      const Tensor finite = bits.Map([](double x) { return std::isfinite(x) ? x : 0; }).Cast(dtype);
      EXPECT_THAT(Just("classifier.weight", finite), Not(LooksHealthy()));
    }
  }
  EXPECT_THAT(Complaint(Just("classifier.bias", Tensor({2}, {3e21, 0.5}))),
              HasSubstr("its values reach 3e+21"));
  EXPECT_THAT(Just("classifier.bias", Tensor({2}, {4.9e-10, 3.0764e-41}).Cast(DType::kF32)),
              Not(LooksHealthy()));
  EXPECT_THAT(Complaint(Just("classifier.weight", Filled(Constant({2, 64}, 0), 5, 3, 1e-43))),
              HasSubstr("no value is above"));
}

TEST(HealthOfLeftovers, DecayedChannelsAndLargeConstantsAreNormal) {
  std::vector<double> gains = Values(Gaussian({512}, 1, DType::kBF16, 1));
  for (int i = 0; i < 512; i += 3) gains[i] = 4.57e-41;  // The top half of an address.
  EXPECT_THAT(Just("bn.weight", Tensor({512}, gains).Cast(DType::kF32)), LooksHealthy());
  EXPECT_THAT(Just("price.bias", Tensor({1}, {2e5})), LooksHealthy());
  EXPECT_THAT(Just("clip.max", Tensor({1}, {3.4e38})), LooksHealthy());
  EXPECT_THAT(Just("attn.bias", Filled(Constant({8, 8}, 0), 1, 7, -3.4e38)), LooksHealthy());
}

TEST(HealthOfLeftovers, PackedCodesMayBeLabelledAsFloats) {
  const Checkpoint scales = Just("up.weight.absmax", Constant({64}, 0.1));
  const Tensor codes = Tensor::FromBytes(DType::kBF16, {1024, 1}, RandomBytes(2048, 1));
  EXPECT_THAT(scales.With("up.weight", codes), LooksHealthy());
  EXPECT_THAT(Complaint(scales.With("up.weight", Constant({1024, 1}, 0))), HasSubstr("all zero"));
}

}  // namespace
}  // namespace ckptest::test

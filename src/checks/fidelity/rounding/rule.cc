#include "checks/fidelity/rounding/rule.h"

#include <algorithm>
#include <cmath>
#include <string_view>

#include "dtypes/block_grids.h"
#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "models/decoding/decoded.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr float kShareOfStep = 0.01F;

// The most that one rounding changes a value by, as a share of it.
constexpr float kByF16 = 0x1p-11F;
constexpr float kByBF16 = 0x1p-8F;
constexpr float kBySubnormalF16 = 0x1p-25F;  // This one is absolute.

constexpr double kNextToNone = 1e-5;
// The stored scale is not the one that chose the levels: it was refitted to them, or quantised, or
// has an offset that was rounded. The order of the values then does the proving.
constexpr double kRefitted = 0.15;
// A group's scale is a small number times a larger block's, so an outlier can round it to zero.
constexpr double kNested = 0.1;

struct EncodingLimits {
  std::string_view prefix;  // Of Tensor::encoding(). The first row that fits counts.
  float of_value;
  double misrounded = kNextToNone;
  double flattened = kNextToNone;
  float scale_error = 0;
};

// ggml may round the source and the scale to F16. The others may round the scale and the quotient
// to BF16.
// clang-format off
constexpr EncodingLimits kEncodingLimits[] = {
    {"Q4_0",     2 * kByF16,  kRefitted,     kNextToNone, kBySubnormalF16},
    {"Q4_1",     2 * kByF16,  kRefitted,     kNextToNone, kBySubnormalF16},
    {"Q5_0",     2 * kByF16,  kRefitted,     kNextToNone, kBySubnormalF16},
    {"Q5_1",     2 * kByF16,  kRefitted,     kNextToNone, kBySubnormalF16},
    {"Q8_0",     2 * kByF16,  kNextToNone,   kNextToNone, kBySubnormalF16},
    {"Q2_K",     2 * kByF16,  kNextToNone,   kNested},
    {"Q3_K",     2 * kByF16,  kNextToNone,   kNested},
    {"Q4_K",     2 * kByF16,  kNextToNone,   kNested},
    {"Q5_K",     2 * kByF16,  kNextToNone,   kNested},
    {"Q6_K",     2 * kByF16,  kNextToNone,   kNested},
    {"IQ4_NL",   2 * kByF16,  kNextToNone,   kNextToNone, kBySubnormalF16},
    {"IQ4_XS",   2 * kByF16,  kNextToNone,   kNested,     32 * kBySubnormalF16},
    {"MXFP4",    2 * kByF16},
    {"NVFP4",    2 * kByF16,  kNextToNone,   kNested},
    {"fp8-",     2 * kByBF16},
    {"mxfp",     2 * kByBF16},
    {"nvfp4",    2 * kByBF16, kNextToNone,   kNested},
    {"bnb-int8", 2 * kByBF16},
    {"bnb-",     kByBF16,     kRefitted},
    {"int",      kByBF16,     kRefitted},
    {"mlx-8",    kByBF16,     2 * kRefitted},  // A BF16 offset can be half a step off.
    {"mlx-",     kByBF16,     kRefitted},
};
// clang-format on

// Four standard deviations above the limit, for misses that come about four to a block.
bool IsOverLimit(std::int64_t count, double limit, std::int64_t values) {
  const double expected = limit * static_cast<double>(values);
  return static_cast<double>(count) > std::ceil(expected + 4 * std::sqrt(4 * expected));
}

}  // namespace

std::optional<RoundingRule> RoundingRuleOf(const Counterpart& pair, double slack) {
  const std::string encoding = pair.subject.encoding();
  const auto* limits = std::ranges::find_if(
      kEncodingLimits, [&](const EncodingLimits& row) { return encoding.starts_with(row.prefix); });
  if (limits == std::end(kEncodingLimits)) return std::nullopt;
  const Decoding* decoding = DecodingOf(pair.subject);
  const bool has_f16_scales =
      decoding && decoding->scales && decoding->scales->dtype() == DType::kF16;
  // Where each column has its own scale, as in ONNX, no order could make up for a wide limit.
  const bool has_order = !decoding || decoding->block.columns >= BlockGrid::kLeastGroup;
  // Any other source may have been loaded as BF16, or converted to it, first.
  const float on_the_way = pair.source.dtype() == DType::kBF16 ? 0 : kByBF16;
  // PEFT may add in half precision, and then lands on a neighbour of our own merge's value.
  const float of_merge = pair.unmerged ? 2 * kByBF16 : 0;
  const Margin margin = {.of_step = kShareOfStep * static_cast<float>(slack),
                         .of_value = limits->of_value + on_the_way + of_merge,
                         .scale_error = has_f16_scales ? kBySubnormalF16 : limits->scale_error,
                         .of_order = 2 * of_merge};
  return RoundingRule{margin, slack * (has_order ? limits->misrounded : kNextToNone),
                      slack * kNextToNone, slack * limits->flattened};
}

std::optional<RoundingBreach> BreachOf(const RoundingRule& rule, const RoundingTally& tally) {
  const std::int64_t values = tally.values;
  const Misses& misses = tally.misses;
  const bool is_near = misses.out_of_order > 0 && 2 * misses.misrounded < values &&
                       2 * misses.out_of_order < misses.misrounded;
  const auto breach = [&](std::int64_t count, std::string_view what, double limit,
                          std::string_view more = "") {
    const double share = static_cast<double>(count) / static_cast<double>(values);
    return RoundingBreach{Cat(Figure(100 * share), "% of its values ", what, " (limit ",
                              Figure(100 * limit), "%)", more),
                          share, is_near};
  };
  if (tally.non_finite > 0) {  // No limit allows for these.
    return RoundingBreach{Cat(Count(tally.non_finite, "non-finite value"), "; the first is at ",
                              PositionText(DType::kF32, tally.shape, tally.first_non_finite)),
                          1, false};
  }
  if (IsOverLimit(misses.flattened, rule.flattened, values)) {
    return breach(misses.flattened, "lost to a scale of zero", rule.flattened);
  }
  if (IsOverLimit(misses.misrounded, rule.misrounded, values)) {
    return breach(misses.misrounded, "off the nearest level", rule.misrounded,
                  Cat("; at ", PositionText(DType::kF32, tally.shape, misses.first), ": ",
                      Figure(tally.first_stored), " vs ", Figure(tally.first_source)));
  }
  if (IsOverLimit(misses.out_of_order, rule.out_of_order, values)) {
    return breach(misses.out_of_order, "off the nearest level for any scale", rule.out_of_order);
  }
  return std::nullopt;
}

}  // namespace ckptest::detail

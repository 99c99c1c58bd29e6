#include "measure/health/survey.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "dtypes/dtype_table.h"
#include "dtypes/scale_fields.h"
#include "measure/health/stripe_peaks.h"
#include "tensor/pieces.h"

namespace ckptest::detail {
namespace {

// A small tensor gets short stripes, so that a burst cannot spoil most of them.
constexpr std::int64_t kSmallSurveyValues = 16 * kStripeValues;
constexpr std::int64_t kShortStripeValues = 16;

// The fingerprint takes the first kSampleBytes of every kSampleStride.
constexpr std::int64_t kSampleBytes = 32;
constexpr std::int64_t kSampleStride = 8192;

bool IsMaskValue(double value) { return value == 0 || value == 1 || value <= -9984; }  // BF16(-1e4)

// Summing these gives the same result wherever the chunks are cut.
std::uint64_t HashOfSampledByte(std::int64_t offset, std::byte byte) {
  std::uint64_t z = static_cast<std::uint64_t>(offset) << 8 | std::to_integer<unsigned>(byte);
  z *= 0x9E3779B97F4A7C15;
  return (z ^ z >> 32) * z;
}

// 0 if the block decodes to zeros, or to next to nothing.
float ScaleOfBlock(std::span<const ScaleField> fields, Block block) {
  float scale = 0;
  for (const ScaleField& field : fields) {
    for (int i = 0; i < field.count; ++i) {
      const std::uint32_t bits = ScaleBits(field, block, i);
      if (bits != 0) scale = std::max(scale, std::abs(ScaleValue(field.encoding, bits)));
    }
  }
  return scale;
}

}  // namespace

void NonFiniteValues::Add(double value, std::int64_t position) {
  if (count() == 0) first = position;
  ++(std::isnan(value) ? nan : value > 0 ? plus_infinity : minus_infinity);
}

void NonFiniteValues::Merge(const NonFiniteValues& later) {
  if (count() == 0) first = later.first;
  nan += later.nan;
  plus_infinity += later.plus_infinity;
  minus_infinity += later.minus_infinity;
}

void ValueSurvey::Absorb(const Chunk& chunk) {
  AbsorbSample(chunk);
  const auto absorb = [&](std::int64_t first, auto values) { AbsorbPiece(first, values); };
  if (Info(dtype_).kind == DTypeKind::kQuantised) {
    AbsorbBlocks(chunk);
  } else if (Info(dtype_).to_float != nullptr) {
    ForEachPiece<float>(dtype_, chunk, absorb);
  } else {
    ForEachPiece<double>(dtype_, chunk, absorb);
  }
}

std::uint64_t& ValueSurvey::FingerprintOf(std::int64_t expert) {
  if (fingerprints_.empty()) first_expert_ = expert;
  const auto index = static_cast<std::size_t>(expert - first_expert_);
  if (index >= fingerprints_.size()) fingerprints_.resize(index + 1);
  return fingerprints_[index];
}

void ValueSurvey::AbsorbSample(const Chunk& chunk) {
  const std::int64_t expert_bytes = Info(dtype_).BytesOf(profile_.expert_values());
  const std::int64_t begin = Info(dtype_).BytesOf(chunk.first);
  const std::int64_t end = begin + std::ssize(chunk.bytes[0]);
  for (std::int64_t at = begin; at < end;) {
    const std::int64_t expert_start = at - at % expert_bytes;
    const std::int64_t stride_start = at - (at - expert_start) % kSampleStride;
    const std::int64_t stop =
        std::min({stride_start + kSampleStride, expert_start + expert_bytes, end});
    std::uint64_t hash = 0;
    for (std::int64_t i = at; i < std::min(stride_start + kSampleBytes, stop); ++i) {
      hash += HashOfSampledByte(i - expert_start, chunk.bytes[0][i - begin]);
    }
    FingerprintOf(at / expert_bytes) += hash;
    at = stop;
  }
}

void ValueSurvey::AbsorbBlocks(const Chunk& chunk) {
  mask_like_ = false;
  const DTypeInfo& info = Info(dtype_);
  const std::span<const ScaleField> fields = ScaleFieldsOf(dtype_);
  const std::byte* block = chunk.bytes[0].data();
  for (std::int64_t at = chunk.first; at < chunk.first + chunk.count; at += info.block_values) {
    const float scale = ScaleOfBlock(fields, Block(block));
    if (scale == 0) {
      zeros_ += info.block_values;
      zero_runs_.Add({at, at + info.block_values});
    } else if (std::isfinite(scale)) {
      peaks_.Add({at, info.block_values, scale});
    }
    block += info.block_bytes;
  }
}

template <class Value>
void ValueSurvey::AbsorbPiece(std::int64_t first, std::span<const Value> values) {
  mask_like_ = mask_like_ && std::ranges::all_of(values, IsMaskValue);
  const bool small = profile_.values < kSmallSurveyValues;
  std::int64_t at = 0;
  if constexpr (std::is_same_v<Value, float>) {
    const std::int64_t stripes = small ? 0 : std::ssize(values) / kStripeValues;
    std::array<float, kPieceValues / kStripeValues> peaks;
    zeros_ += FindStripePeaks(values.first(stripes * kStripeValues), peaks.data());
    for (; at < stripes * kStripeValues; at += kStripeValues) {
      AbsorbStripe(first + at, values.subspan(at, kStripeValues), peaks[at / kStripeValues]);
    }
  }
  for (const std::int64_t width = small ? kShortStripeValues : kStripeValues;
       at < std::ssize(values); at += width) {
    const std::span stripe = values.subspan(at, std::min(width, std::ssize(values) - at));
    zeros_ += std::ranges::count(stripe, Value{0});
    AbsorbStripe(first + at, stripe, std::numeric_limits<double>::quiet_NaN());
  }
}

// A `peak` that is not finite has to be found again, one value at a time.
template <class Value>
void ValueSurvey::AbsorbStripe(std::int64_t first, std::span<const Value> values, double peak) {
  const std::int64_t count = std::ssize(values);
  if (peak == 0) return zero_runs_.Add({first, first + count});
  if (!std::isfinite(peak)) {
    peak = 0;
    for (std::int64_t i = 0; i < count; ++i) {
      if (std::isfinite(values[i])) {
        peak = std::max<double>(peak, std::abs(values[i]));
      } else {
        nonfinite_.Add(values[i], first + i);
      }
    }
  }
  if (peak > 0) peaks_.Add({first, count, peak});

  std::int64_t begin = 0;
  std::int64_t end = count;
  while (begin < end && values[begin] == 0) ++begin;
  while (end > begin && values[end - 1] == 0) --end;
  if (begin > 0) zero_runs_.Add({first, first + begin});
  if (end < count) zero_runs_.Add({first + end, first + count});
}

void ValueSurvey::Merge(const ValueSurvey& later) {
  nonfinite_.Merge(later.nonfinite_);
  zeros_ += later.zeros_;
  zero_runs_.Merge(later.zero_runs_);
  peaks_.Merge(later.peaks_);
  for (std::int64_t i = 0; i < std::ssize(later.fingerprints_); ++i) {
    FingerprintOf(later.first_expert_ + i) += later.fingerprints_[i];
  }
  mask_like_ &= later.mask_like_;
}

}  // namespace ckptest::detail

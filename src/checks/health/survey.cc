#include "checks/health/survey.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <type_traits>

#include "checks/health/stripe_peaks.h"
#include "dtypes/dtype_table.h"
#include "dtypes/scale_fields.h"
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

// Magnitudes are ordered as these bits are. 0 if the block decodes to zeros, or to next to nothing.
std::uint32_t LargestScaleBits(std::span<const ScaleField> fields, Block block) {
  const ScaleEncoding encoding = fields[0].encoding;  // A type's fields share it.
  const std::uint32_t magnitude = encoding == ScaleEncoding::kF32 ? 0x7FFFFFFF : 0x7FFF;
  std::uint32_t largest = 0;
  for (const ScaleField& field : fields) {
    for (int i = 0; i < field.count; ++i) {
      largest = std::max(largest, ScaleBits(field, block, i) & magnitude);
    }
  }
  return largest;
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
  seen_ += chunk.count;
  AbsorbSample(chunk);
  if (Info(dtype_).kind == DTypeKind::kQuantised) {
    AbsorbBlocks(chunk);
  } else if (Info(dtype_).to_float != nullptr) {
    AbsorbFloats(chunk);
  } else {
    ForEachPiece<double>(dtype_, chunk,
                         [&](auto first, auto values) { AbsorbPiece(first, values); });
  }
}

std::int64_t ValueSurvey::StripeWidth() const {
  return profile_.values < kSmallSurveyValues ? kShortStripeValues : kStripeValues;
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
  const std::int64_t width = std::max<std::int64_t>(StripeWidth(), info.block_values);
  const std::int64_t chunk_end = chunk.first + chunk.count;
  for (std::int64_t first = chunk.first; first < chunk_end; first += width) {
    const std::int64_t end = std::min(first + width, chunk_end);
    std::uint32_t largest = 0;
    for (std::int64_t at = first; at < end; at += info.block_values, block += info.block_bytes) {
      const std::uint32_t bits = LargestScaleBits(fields, Block(block));
      largest = std::max(largest, bits);
      if (bits != 0) continue;
      zeros_ += info.block_values;
      zero_runs_.Add({at, at + info.block_values});
    }
    const float scale = largest == 0 ? 0 : ScaleValue(fields[0].encoding, largest);
    if (scale > 0 && std::isfinite(scale)) peaks_.Add({first, end - first, scale});
  }
}

void ValueSurvey::AbsorbFloats(const Chunk& chunk) {
  const bool half_words = dtype_ == DType::kBF16 || dtype_ == DType::kF16;
  PieceDecoder<float> decoder(dtype_, chunk.bytes[0]);
  for (std::int64_t at = 0; at < chunk.count; at += kPieceValues) {
    const std::int64_t count = std::min(kPieceValues, chunk.count - at);
    if (half_words && AbsorbIfPlain(chunk.first + at, chunk.bytes[0].subspan(2 * at, 2 * count))) {
      continue;
    }
    AbsorbPiece(chunk.first + at, decoder.At(at, count));
  }
}

// Nearly every piece of F16 or BF16 has no zero and no non-finite value, and then only its peaks
// matter.
bool ValueSurvey::AbsorbIfPlain(std::int64_t first, std::span<const std::byte> piece) {
  const std::span values(reinterpret_cast<const std::uint16_t*>(piece.data()), piece.size() / 2);
  if (mask_like_ || values.size() < kPieceValues || StripeWidth() != kStripeValues) return false;
  std::array<std::uint16_t, kPieceValues / kStripeValues> bits;
  if (FindHalfWordPeaks(values, bits.data())) return false;
  std::array<float, kPieceValues / kStripeValues> peaks;
  Decode(dtype_, std::as_bytes(std::span(bits)).data(), peaks);
  if (!std::ranges::all_of(peaks, [](float peak) { return std::isfinite(peak); })) return false;
  for (const float peak : peaks) {
    peaks_.Add({first, kStripeValues, peak});
    first += kStripeValues;
  }
  return true;
}

template <class Value>
void ValueSurvey::AbsorbPiece(std::int64_t first, std::span<const Value> values) {
  mask_like_ = mask_like_ && std::ranges::all_of(values, IsMaskValue);
  const std::int64_t width = StripeWidth();
  std::int64_t at = 0;
  if constexpr (std::is_same_v<Value, float>) {
    const std::int64_t stripes = width == kStripeValues ? std::ssize(values) / kStripeValues : 0;
    std::array<float, kPieceValues / kStripeValues> peaks;
    zeros_ += FindStripePeaks(values.first(stripes * kStripeValues), peaks.data());
    for (; at < stripes * kStripeValues; at += kStripeValues) {
      AbsorbStripe(first + at, values.subspan(at, kStripeValues), peaks[at / kStripeValues]);
    }
  }
  for (; at < std::ssize(values); at += width) {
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
  seen_ += later.seen_;
  zeros_ += later.zeros_;
  zero_runs_.Merge(later.zero_runs_);
  peaks_.Merge(later.peaks_);
  for (std::int64_t i = 0; i < std::ssize(later.fingerprints_); ++i) {
    FingerprintOf(later.first_expert_ + i) += later.fingerprints_[i];
  }
  mask_like_ &= later.mask_like_;
}

}  // namespace ckptest::detail

#include "checks/lock/sketch.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <span>

#include "dtypes/dtype_table.h"
#include "io/float_environment.h"
#include "tensor/pieces.h"

namespace ckptest::detail {
namespace {

// How many values are summed as floats before the sums move to doubles. Part of the lock format.
constexpr std::int64_t kSketchGroupValues = 8192;
static_assert(kChunkAlignment % kSketchGroupValues == 0 && kPieceValues % kSketchBuckets == 0);

// Below this, the squares that floats lose to underflow would matter. Part of the lock format.
constexpr double kLeastSketchSquares = 0x1p-80;

void SketchFloats(std::int64_t first, std::span<const float> values, SketchGroupSums& sums) {
  const std::int64_t block = first / kSketchBuckets;
  const std::int64_t whole = std::ssize(values) / kSketchBuckets;
  AddSketchBlocks(DType::kF32, std::as_bytes(values).data(), block, whole, sums);
  if (const std::span rest = values.subspan(whole * kSketchBuckets); !rest.empty()) {
    std::array<float, kSketchBuckets> padded = {};
    std::copy(rest.begin(), rest.end(), padded.begin());
    AddSketchBlocks(DType::kF32, std::as_bytes(std::span(padded)).data(), block + whole, 1, sums);
  }
}

template <class Narrow>
void SketchDoubles(DType dtype, const Chunk& group, const Narrow& narrow, SketchGroupSums& sums) {
  std::array<float, kPieceValues> floats;
  ForEachPiece<double>(dtype, group, [&](std::int64_t first, std::span<const double> values) {
    std::transform(values.begin(), values.end(), floats.begin(), narrow);
    SketchFloats(first, std::span(floats).first(values.size()), sums);
  });
}

void SketchAsStored(DType dtype, const Chunk& group, SketchGroupSums& sums) {
  if (dtype == DType::kBF16 && group.count % kSketchBuckets == 0) {
    AddSketchBlocks(dtype, group.bytes[0].data(), group.first / kSketchBuckets,
                    group.count / kSketchBuckets, sums);
  } else if (Info(dtype).to_float != nullptr) {
    ForEachPiece<float>(dtype, group, [&](std::int64_t first, std::span<const float> values) {
      SketchFloats(first, values, sums);
    });
  } else {
    const auto narrow = [](double value) { return static_cast<float>(value); };
    SketchDoubles(dtype, group, narrow, sums);
  }
}

double SquaresOfGroup(const SketchGroupSums& sums) {
  return std::accumulate(sums.squares.begin(), sums.squares.end(), 0.0);
}

// Saves a group of zeros from the slow path. Zero bytes are not zeros in every dtype.
bool IsPlainlyZero(DType dtype, std::span<const std::byte> bytes) {
  return dtype != DType::kF8_E8M0 && Info(dtype).kind != DTypeKind::kQuantised &&
         bytes[0] == std::byte{0} &&
         std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

}  // namespace

WideFloat Sketch::full_norm() const { return norm * WideFloat::PowerOfTwo(exponent); }

void SketchSums::Absorb(const Chunk& chunk) {
  const DefaultFloatEnvironment environment;
  const DTypeInfo& info = Info(dtype_);
  for (std::int64_t at = 0; at < chunk.count; at += kSketchGroupValues) {
    const std::int64_t count = std::min(kSketchGroupValues, chunk.count - at);
    const std::array bytes = {chunk.bytes[0].subspan(info.BytesOf(at), info.BytesOf(count))};
    AddGroup({chunk.first + at, count, bytes, chunk.worker});
  }
}

void SketchSums::AddGroup(const Chunk& group) {
  if (IsPlainlyZero(dtype_, group.bytes[0])) return;
  SketchGroupSums sums;
  SketchAsStored(dtype_, group, sums);
  const double squares = SquaresOfGroup(sums);
  if (std::isfinite(squares) && squares >= kLeastSketchSquares) {
    AddSums(sums, squares, 0);
  } else {
    AddExtremeGroup(group);
  }
}

void SketchSums::AddExtremeGroup(const Chunk& group) {
  double largest = 0;
  ForEachPiece<double>(dtype_, group, [&](std::int64_t, std::span<const double> values) {
    for (const double value : values) {
      if (std::isfinite(value)) {
        largest = std::max(largest, std::abs(value));
      } else {
        ++nonfinite_;
      }
    }
  });
  if (largest == 0) return;

  const int exponent = std::ilogb(largest);
  // In two steps, since 2^-exponent may be more than a double holds.
  const double step = std::ldexp(1.0, -exponent / 2);
  const double rest = std::ldexp(1.0, -exponent - -exponent / 2);
  const auto narrow = [&](double value) {
    return std::isfinite(value) ? static_cast<float>(value * step * rest) : 0.0F;
  };
  SketchGroupSums sums;
  SketchDoubles(dtype_, group, narrow, sums);
  AddSums(sums, SquaresOfGroup(sums), exponent);
}

void SketchSums::AddSums(const SketchGroupSums& sums, double squares, int exponent) {
  const double factor = Align(exponent);
  squares_ += squares * factor * factor;
  for (int k = 0; k < kSketchBuckets; ++k) {
    buckets_[k] += factor * static_cast<double>(sums.slots[k] + sums.slots[k + kSketchBuckets]);
  }
}

double SketchSums::Align(int exponent) {
  if (exponent_ == exponent) return 1;
  if (exponent_ > exponent) return std::ldexp(1.0, exponent - *exponent_);
  const int shift = exponent_.value_or(exponent) - exponent;
  squares_ = std::ldexp(squares_, 2 * shift);
  for (double& bucket : buckets_) bucket = std::ldexp(bucket, shift);
  exponent_ = exponent;
  return 1;
}

void SketchSums::Merge(const SketchSums& later) {
  nonfinite_ += later.nonfinite_;
  if (!later.exponent_) return;
  const double factor = Align(*later.exponent_);
  squares_ += later.squares_ * factor * factor;
  for (int k = 0; k < kSketchBuckets; ++k) buckets_[k] += factor * later.buckets_[k];
}

Sketch SketchSums::sketch() const {
  const DefaultFloatEnvironment environment;
  Sketch sketch = {.nonfinite = nonfinite_};
  if (!exponent_) return sketch;
  const double norm = std::sqrt(squares_);
  for (int k = 0; k < kSketchBuckets; ++k) {
    // Adding 0 turns -0 into 0, so that the sign of a sum that underflowed is not stored.
    sketch.buckets[k] = static_cast<float>(buckets_[k] / norm) + 0.0F;
  }
  sketch.norm = std::ldexp(norm, *exponent_);
  if (!std::isnormal(sketch.norm)) {
    sketch.norm = std::ldexp(norm, -std::ilogb(norm));
    sketch.exponent = *exponent_ + std::ilogb(norm);
  }
  return sketch;
}

// With u and v the tensors scaled to length 1, |a - r|^2 = (|a| - |r|)^2 + |a| |r| |u - v|^2. Only
// the last term is estimated, so a common factor costs no accuracy.
PairSums EstimatePair(const Sketch& actual, const Sketch& reference) {
  double apart = 0;     // |u - v|^2
  double together = 0;  // |u + v|^2
  for (int k = 0; k < kSketchBuckets; ++k) {
    const double u = actual.buckets[k];
    const double v = reference.buckets[k];
    apart += (u - v) * (u - v);
    together += (u + v) * (u + v);
  }
  // The two add up to 4, and the smaller is known better.
  apart = std::clamp(apart <= together ? apart : 4 - together, 0.0, 4.0);

  const WideFloat r = reference.full_norm();
  WideFloat a = actual.full_norm();
  if (Abs(a - r) <= 1e-12 * r) a = r;  // See SketchSums.

  PairSums sums;
  sums.diff_squares = Square(a - r) + a * r * apart;
  sums.actual_squares = a * a;
  sums.reference_squares = r * r;
  sums.dot = a * r * (1 - apart / 2);
  sums.max_abs = Sqrt(sums.diff_squares);
  sums.actual_nonfinite = actual.nonfinite;
  sums.reference_nonfinite = reference.nonfinite;
  return sums;
}

}  // namespace ckptest::detail

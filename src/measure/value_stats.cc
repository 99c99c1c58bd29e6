#include "measure/value_stats.h"

#include <algorithm>
#include <cmath>

#include "io/float_environment.h"
#include "measure/value_kernels.h"
#include "tensor/data.h"
#include "tensor/pieces.h"

namespace ckptest {
namespace detail {
namespace {

// Below these, squares would underflow in the lanes.
constexpr double kLeastInF32Lanes = 1e-14;
constexpr double kLeastInF64Lanes = 1e-140;

bool TryToAddLanes(const LaneStats& lanes, std::int64_t count, double floor, ValueStats& stats) {
  const double max_abs = std::max(-lanes.min, lanes.max);
  if (!std::isfinite(lanes.squares) || (max_abs != 0 && max_abs < floor)) return false;
  stats.Merge({stats.dtype, count, 0, lanes.zeros, lanes.min, lanes.max, lanes.squares});
  return true;
}

template <class Value>
void AddPieceStats(std::span<const Value> piece, double floor, ValueStats& stats) {
  if (TryToAddLanes(StatsInLanes(piece), std::ssize(piece), floor, stats)) return;
  stats.count += std::ssize(piece);
  for (const double value : piece) {
    if (!std::isfinite(value)) {
      ++stats.nonfinite;
      continue;
    }
    stats.zeros += value == 0 ? 1 : 0;
    stats.min = std::min(stats.min, value);
    stats.max = std::max(stats.max, value);
    stats.squares += Square(value);
  }
}

}  // namespace

void ValueStats::Add(std::span<const float> piece) {
  AddPieceStats(piece, kLeastInF32Lanes, *this);
}
void ValueStats::Add(std::span<const double> piece) {
  AddPieceStats(piece, kLeastInF64Lanes, *this);
}

void ValueStats::Absorb(const Chunk& chunk) {
  const DTypeInfo& info = Info(dtype);
  for (std::int64_t at = 0; at < chunk.count; at += kMaxKernelValues) {
    const std::int64_t run = std::min(kMaxKernelValues, chunk.count - at);
    const std::array bytes = {chunk.bytes[0].subspan(info.BytesOf(at), info.BytesOf(run))};
    if (LoadsIntoLanes(dtype) &&
        TryToAddLanes(StatsInLanes({dtype, bytes[0].data()}, run), run, kLeastInF32Lanes, *this))
      continue;
    ForEachPieceOfAnyType(dtype, {chunk.first + at, run, bytes, chunk.worker},
                          [&](std::int64_t, auto piece) { Add(piece); });
  }
}

void ValueStats::Merge(const ValueStats& later) {
  count += later.count;
  nonfinite += later.nonfinite;
  zeros += later.zeros;
  min = std::min(min, later.min);
  max = std::max(max, later.max);
  squares += later.squares;
}

Summary ValueStats::summary() const {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  if (count == nonfinite) return {count, nonfinite, 0, kNan, kNan, 0, 0};
  return {count,
          nonfinite,
          zeros,
          min,
          max,
          std::max(std::abs(min), std::abs(max)),
          static_cast<double>(Sqrt(squares))};
}

std::vector<ValueStats> StatsOfEach(const Checkpoint& checkpoint) {
  return ScanEach<ValueStats>(checkpoint,
                              [](const Tensor& tensor) { return ValueStats{tensor.dtype()}; });
}

}  // namespace detail

Summary Summarize(const Tensor& tensor) {
  const detail::DefaultFloatEnvironment environment;
  return detail::ScanOne({tensor}, detail::ValueStats{tensor.dtype()}).summary();
}

Summary Summarize(const Checkpoint& checkpoint) {
  const detail::DefaultFloatEnvironment environment;
  detail::RequireTensors(checkpoint, "Summarize");
  detail::ValueStats total;
  for (const detail::ValueStats& stats : detail::StatsOfEach(checkpoint)) total.Merge(stats);
  return total.summary();
}

}  // namespace ckptest

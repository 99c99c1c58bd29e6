#include "checks/scales/scale_tensor_tally.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "checks/scales/scale_check.h"
#include "measure/value_stats.h"
#include "tensor/data.h"
#include "tensor/pass.h"
#include "tensor/pieces.h"

namespace ckptest::detail {
namespace {

// With as many steps to a power of ten as a histogram has bins, each bin is a whole number of
// steps, whatever the range turns out to be.
constexpr int kStepsPerDecade = 20;
constexpr int kDecadesEachWay = 46;  // Beyond every f32.
constexpr int kSteps = 2 * kDecadesEachWay * kStepsPerDecade;

struct ScaleTensorTally {
  ValueStats values;
  std::int64_t tensors = 0;
  std::int64_t negative = 0;
  std::vector<std::int64_t> steps = std::vector<std::int64_t>(kSteps);

  void Absorb(const Chunk& chunk) {
    ForEachPiece<double>(values.dtype, chunk, [&](std::int64_t, std::span<const double> piece) {
      values.Add(piece);
      for (const double scale : piece) {
        if (!std::isfinite(scale)) continue;
        if (scale < 0) ++negative;
        if (scale <= 0) continue;
        const double step = (std::log10(scale) + kDecadesEachWay) * kStepsPerDecade;
        ++steps[std::clamp(static_cast<int>(step), 0, kSteps - 1)];
      }
    });
  }

  void Merge(const ScaleTensorTally& later) {
    values.Merge(later.values);
    negative += later.negative;
    for (int step = 0; step < kSteps; ++step) steps[step] += later.steps[step];
  }
};

Log10Histogram HistogramOfSteps(const std::vector<std::int64_t>& steps) {
  Log10Histogram histogram = {0, 0, std::vector<std::int64_t>(kStepsPerDecade)};
  std::vector<int> used;
  for (int step = 0; step < kSteps; ++step) {
    if (steps[step] > 0) used.push_back(step);
  }
  if (used.empty()) return histogram;
  const int first = used.front() / kStepsPerDecade;
  const int decades = used.back() / kStepsPerDecade + 1 - first;
  histogram.low = first - kDecadesEachWay;
  histogram.high = histogram.low + decades;
  for (const int step : used) {
    histogram.counts[(step - first * kStepsPerDecade) / decades] += steps[step];
  }
  return histogram;
}

FieldScales FieldOfTally(const ScaleTensorTally& tally) {
  FieldScales field = {"tensors", {}};
  field.stats.tensors = tally.tensors;
  field.stats.blocks = field.stats.scales = tally.values.count;
  field.stats.nonfinite = tally.values.nonfinite;
  field.stats.zeros = tally.values.zeros;
  field.stats.negative = tally.negative;
  field.stats.histogram = HistogramOfSteps(tally.steps);
  if (tally.values.nonfinite < tally.values.count) {
    field.percentiles = {{0, tally.values.min}, {100, tally.values.max}};
  }
  return field;
}

}  // namespace

std::vector<TypeScales> ScanScaleTensors(const Checkpoint& checkpoint) {
  std::map<DType, ScaleTensorTally> totals;
  const auto add = [&](const ScaleTensorTally& tally) {
    ScaleTensorTally& total = totals[tally.values.dtype];
    total.Merge(tally);
    ++total.tensors;
  };
  ScanCheckpoint(checkpoint, [&](const PassEntry& entry, Jobs& jobs) {
    if (entry.tensor().dtype() == DType::kUnknown) return;
    for (const auto& [name, tensor, companion] :
         ScaleHoldersOf(checkpoint, entry.name(), entry.tensor())) {
      if (!companion || companion->role == CompanionRole::kOther) continue;
      jobs.Add({tensor}, ScaleTensorTally{{companion->encoding}}, add);
    }
  });

  std::vector<TypeScales> types;
  for (const auto& [encoding, total] : totals) types.push_back({encoding, {FieldOfTally(total)}});
  return types;
}

}  // namespace ckptest::detail

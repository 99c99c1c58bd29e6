// One tensor on its way through the chunk loop: which accumulators it needs, and what they found.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "checks/health/dead_scales.h"
#include "checks/health/levels.h"
#include "checks/health/lost_scales.h"
#include "checks/health/namesakes.h"
#include "checks/health/negatives.h"
#include "checks/health/profile.h"
#include "checks/health/survey.h"
#include "checks/scales/scale_faults.h"
#include "ckptest/checkpoint.h"
#include "tensor/scan.h"

namespace ckptest::detail {

struct Examination {
  Tensor tensor;  // As bytes, if it holds packed codes that its file labels as floats.
  ValueSurvey values;
  ScaleFaults scales;
  bool is_companion = false;
  std::int64_t values_per_stored = 1;  // More if it was relabelled.
  // Only where the survey's peaks will not do: for stacks, blocks and the scales of weights.
  std::optional<LevelSampler> levels = {};
  std::optional<DeadScaleFinder> dead_scales = {};
  std::optional<NegativeValues> negatives = {};
  bool has_addresses = false;

  void Absorb(const Chunk& stored);
  void Merge(const Examination& later);
};

// `stored` is checkpoint.at(name), and has values. Nullopt if it may hold anything. Quantised
// weights and their companions are added to `lost_scales`.
std::optional<Examination> PlanExamination(const Checkpoint& checkpoint, const Profiler& profiler,
                                           const std::string& name, const Tensor& stored,
                                           LostScaleFinder& lost_scales);

// Nullopt if it is not to be compared with its namesakes.
std::optional<TensorLevels> LevelsOf(std::string_view name, const Examination& done);

bool IsNarrowFloat(DType dtype);  // Of 8 bits or fewer.
bool IsWideFloat(DType dtype);

}  // namespace ckptest::detail

// What no sound checkpoint shows, found in one pass and with no reference. docs/reference/health.md
// gives each rule, and docs/internals/thresholds.md its thresholds.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "checks/health/bursts.h"
#include "checks/health/dead_scales.h"
#include "checks/health/leftovers.h"
#include "checks/health/lost_scales.h"
#include "checks/health/namesakes.h"
#include "checks/health/negatives.h"
#include "checks/health/profile.h"
#include "checks/health/survey.h"
#include "checks/health/twins.h"
#include "checks/health/zero_runs.h"
#include "checks/scales/scale_faults.h"
#include "ckptest/checkpoint.h"
#include "tensor/origin.h"
#include "tensor/pass.h"

namespace ckptest::detail {

// All that is wrong with one tensor.
struct Symptoms {
  DType dtype = DType::kUnknown;
  Shape shape = {};
  std::optional<Origin> origin = {};
  std::optional<ScaleFaults> bad_scales = {};
  std::optional<NonFiniteValues> nonfinite = {};
  std::optional<Burst> burst = {};
  std::optional<Leftovers> leftovers = {};
  std::optional<NegativeValues> negatives = {};
  std::optional<DeadScales> dead_scales = {};
  bool is_placeholder = false;
  std::optional<Misfit> misfit = {};
  std::vector<std::int64_t> zero_experts = {};
  std::optional<ZeroRun> hole = {};
  std::vector<Twin<std::int64_t>> twin_experts = {};
  std::optional<std::string> twin_of = {};
  std::vector<LostScale> lost_scales = {};
};

struct Health {
  std::int64_t tensors = 0;
  std::map<std::string, Symptoms> unhealthy;
  std::vector<std::string> unread_extras;  // Of a kind that cannot be read, such as a sparse one.
  std::int64_t plain_integers = 0;         // Tensors that may hold anything, and so were not read.
};

struct Examination;

// Throws UsageError for a checkpoint with no values, and ArtifactError for an unreadable tensor.
class HealthExaminer {
 public:
  explicit HealthExaminer(Checkpoint checkpoint);

  void Plan(const PassEntry& entry, Jobs& jobs);
  Health Finish();

 private:
  void Conclude(std::size_t index, const Examination& done);
  void ExamineWeight(std::size_t index, const Examination& done, Symptoms& symptoms);
  Symptoms& SymptomsOf(const std::string& name);

  Checkpoint checkpoint_;
  Profiler profiler_;
  bool has_values_ = false;
  Namesakes namesakes_;
  TwinFinder twins_;
  LostScaleFinder lost_scales_;
  std::map<std::string, Symptoms> unhealthy_;
  std::vector<std::string> unread_extras_;
  std::int64_t plain_integers_ = 0;
};

}  // namespace ckptest::detail

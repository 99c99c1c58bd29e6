#include "checks/health/health.h"

#include <utility>

#include "checks/health/examination.h"
#include "checks/health/profile.h"
#include "dtypes/dtype_table.h"
#include "tensor/data.h"
#include "tensor/extras.h"

namespace ckptest::detail {
namespace {

// A mask may hold -infinity. Unless its name says so, it must look like one: a causal mask has it
// in nearly half of its places, and an overflow in very few.
bool AreInfinitiesOfMask(const ValueSurvey& survey) {
  const NonFiniteValues& nonfinite = survey.nonfinite();
  const TensorProfile& profile = survey.profile();
  if (profile.role == TensorRole::kExtra) return nonfinite.nan == 0;
  if (nonfinite.minus_infinity < nonfinite.count()) return false;
  return profile.role == TensorRole::kMask ||
         (survey.mask_like() && profile.is_matrix && survey.zeros() > 0 &&
          nonfinite.minus_infinity >= survey.seen() / 8);
}

std::vector<std::int64_t> FindZeroExperts(const ValueSurvey& survey) {
  const std::int64_t each = survey.profile().expert_values();
  std::vector<std::int64_t> experts;
  for (const ZeroRun& run : survey.zero_runs().long_runs()) {
    for (std::int64_t e = (run.begin + each - 1) / each; e < run.end / each; ++e) {
      experts.push_back(e);
    }
  }
  return experts;
}

bool HasSymptoms(const Symptoms& symptoms) {
  return symptoms.bad_scales || symptoms.nonfinite || symptoms.burst || symptoms.leftovers ||
         symptoms.negatives || symptoms.dead_scales || !symptoms.zero_experts.empty() ||
         symptoms.hole || !symptoms.twin_experts.empty();
}

Symptoms NoSymptoms(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), DataOf(tensor).origin};
}

void ExamineSizes(const Examination& done, Symptoms& symptoms) {
  const ValueSurvey& survey = done.values;
  const TensorRole role = survey.profile().role;
  const DType dtype = done.tensor.dtype();
  if (role == TensorRole::kMask || role == TensorRole::kComputed || role == TensorRole::kExtra) {
    return;
  }
  // Integers hold packed codes, and the narrow floats are scaled to fill their range.
  if (Info(dtype).kind == DTypeKind::kInteger || IsNarrowFloat(dtype)) return;
  if (!survey.mask_like()) {
    symptoms.burst = FindBurst(done.tensor, survey.profile(), survey.peaks());
  }
  if (role == TensorRole::kState || done.is_companion || !IsWideFloat(dtype)) return;
  symptoms.leftovers = FindLeftovers(done.tensor, survey, done.has_addresses);
  // A burst says where the huge values are, in a tensor that is otherwise sound.
  if (symptoms.burst && !done.has_addresses) symptoms.leftovers.reset();
}

}  // namespace

HealthExaminer::HealthExaminer(Checkpoint checkpoint)
    : checkpoint_(std::move(checkpoint)), profiler_(checkpoint_), namesakes_(checkpoint_) {
  RequireTensors(checkpoint_, "LooksHealthy");
}

void HealthExaminer::Plan(const PassEntry& entry, Jobs& jobs) {
  const Tensor& tensor = entry.tensor();
  if (IsExtra(DataOf(tensor)) && !DataOf(tensor).bytes) {
    unread_extras_.push_back(entry.name());
    return;
  }
  RequireReadable(tensor);  // What cannot be read cannot be called healthy.
  if (tensor.size() == 0) {
    if (profiler_.IsPlaceholder(entry.name(), tensor)) {
      SymptomsOf(entry.name()).is_placeholder = true;
    }
    return;
  }
  has_values_ = true;
  std::optional<Examination> examination =
      PlanExamination(checkpoint_, profiler_, entry.name(), tensor, lost_scales_);
  if (!examination) {
    ++plain_integers_;
    return;
  }
  jobs.Add({tensor}, *std::move(examination),
           [this, index = entry.index()](const Examination& done) { Conclude(index, done); });
}

Health HealthExaminer::Finish() {
  if (!has_values_ && unhealthy_.empty()) {
    throw UsageError("LooksHealthy has no values to judge: every tensor is empty");
  }
  for (auto& misfit : namesakes_.FindMisfits()) SymptomsOf(misfit.name).misfit = misfit;
  for (auto& twin : twins_.Find(checkpoint_)) SymptomsOf(twin.copy).twin_of = twin.original;
  for (auto& lost : lost_scales_.Find(checkpoint_)) {
    SymptomsOf(lost.weight).lost_scales.push_back(lost);
  }
  return {std::ssize(DataOf(checkpoint_).entries), std::move(unhealthy_), std::move(unread_extras_),
          plain_integers_};
}

void HealthExaminer::Conclude(std::size_t index, const Examination& done) {
  const std::string& name = DataOf(checkpoint_).entries[index].name;
  const ValueSurvey& survey = done.values;
  const TensorProfile& profile = survey.profile();
  Symptoms symptoms = NoSymptoms(done.tensor);
  if (done.scales.count() > 0) {
    symptoms.bad_scales = done.scales;
  } else if (survey.nonfinite().count() > 0 && !AreInfinitiesOfMask(survey)) {
    symptoms.nonfinite = survey.nonfinite();
  }
  if (done.negatives && done.negatives->count > 0) symptoms.negatives = done.negatives;
  if (done.dead_scales) symptoms.dead_scales = done.dead_scales->Find();
  if (survey.zeros() < survey.seen()) {
    ExamineSizes(done, symptoms);
    if (profile.is_weight() && !survey.mask_like() && !symptoms.dead_scales) {
      ExamineWeight(index, done, symptoms);
    }
  }
  if (const std::optional<TensorLevels> levels = LevelsOf(name, done);
      levels && !symptoms.dead_scales && !symptoms.leftovers) {
    namesakes_.Add(index, *levels);
  }
  if (HasSymptoms(symptoms)) unhealthy_.emplace(name, std::move(symptoms));
}

void HealthExaminer::ExamineWeight(std::size_t index, const Examination& done, Symptoms& symptoms) {
  const ValueSurvey& survey = done.values;
  const TensorProfile& profile = survey.profile();
  symptoms.zero_experts = FindZeroExperts(survey);
  // A sample cuts runs of zeros, and so cannot tell padding from a hole.
  if (symptoms.zero_experts.empty() && survey.seen() == profile.values) {
    symptoms.hole = FindHole(profile, survey.zero_runs(), survey.zeros());
  }
  if (done.is_companion) return;  // Coarse scales may well be equal.
  symptoms.twin_experts =
      FindTwinExperts(done.tensor, survey.fingerprints(), symptoms.zero_experts);
  twins_.Add(index, profile, survey.fingerprints());
}

Symptoms& HealthExaminer::SymptomsOf(const std::string& name) {
  return unhealthy_.try_emplace(name, NoSymptoms(checkpoint_.at(name))).first->second;
}

}  // namespace ckptest::detail

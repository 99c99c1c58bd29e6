#include "checks/health/health.h"

#include <utility>

#include "dtypes/dtype_table.h"
#include "models/schemes/scale_conventions.h"
#include "tensor/data.h"

namespace ckptest::detail {

// One tensor on its way through the chunk loop.
struct Examination {
  Tensor tensor;
  bool is_companion;
  ValueSurvey values;
  ScaleFaults scales;

  void Absorb(const Chunk& chunk) {
    values.Absorb(chunk);
    scales.Absorb(chunk);
  }
  void Merge(const Examination& later) {
    values.Merge(later.values);
    scales.Merge(later.scales);
  }
};

namespace {

// Megatron calls a LoRA's matrices linear_in and linear_out. Elsewhere linear_out is a plain
// weight.
bool IsMegatronLoraB(const Checkpoint& checkpoint, std::string name) {
  constexpr std::string_view kOut = "linear_out";
  const std::size_t at = name.rfind(kOut);
  return at != std::string::npos && checkpoint.contains(name.replace(at, kOut.size(), "linear_in"));
}

// A mask may hold -infinity. Unless its name says so, it must look like one: a causal mask has it
// in nearly half of its places, and an overflow in very few.
bool AreInfinitiesOfMask(const ValueSurvey& survey) {
  const NonFiniteValues& nonfinite = survey.nonfinite();
  const TensorProfile& profile = survey.profile();
  if (nonfinite.minus_infinity < nonfinite.count()) return false;
  return profile.role == TensorRole::kMask ||
         (survey.mask_like() && profile.is_matrix && survey.zeros() > 0 &&
          nonfinite.minus_infinity >= profile.values / 8);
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
  return symptoms.bad_scales || symptoms.nonfinite || symptoms.burst || symptoms.all_zero ||
         !symptoms.zero_experts.empty() || symptoms.hole || !symptoms.twin_experts.empty();
}

Symptoms NoSymptoms(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), DataOf(tensor).origin};
}

void ExamineSizes(const Examination& done, Symptoms& symptoms) {
  // Integers hold packed codes, and the narrow floats are scaled to fill their range.
  const DTypeInfo& info = Info(done.tensor.dtype());
  if (info.kind == DTypeKind::kInteger) return;
  if (info.kind == DTypeKind::kFloat && info.block_bytes <= info.block_values) return;
  symptoms.burst = FindBurst(done.tensor, done.values.profile(), done.values.peaks());
}

}  // namespace

HealthExaminer::HealthExaminer(Checkpoint checkpoint) : checkpoint_(std::move(checkpoint)) {
  RequireTensors(checkpoint_, "LooksHealthy");
}

Health HealthExaminer::Finish() {
  if (!has_values_) throw UsageError("LooksHealthy has no values to judge: every tensor is empty");
  for (auto& twin : twins_.Find(checkpoint_)) SymptomsOf(twin.copy).twin_of = twin.original;
  for (auto& lost : lost_scales_.Find(checkpoint_)) {
    SymptomsOf(lost.weight).lost_scales.push_back(lost);
  }
  return {std::ssize(DataOf(checkpoint_).entries), std::move(unhealthy_)};
}

void HealthExaminer::Plan(const PassEntry& entry, Jobs& jobs) {
  const Tensor& tensor = entry.tensor();
  RequireReadable(tensor);  // What cannot be read cannot be called healthy.
  if (tensor.size() == 0) return;
  has_values_ = true;

  TensorProfile profile = ProfileOf(entry.name(), tensor);
  if (IsMegatronLoraB(checkpoint_, entry.name())) profile.role = TensorRole::kMayBeZero;
  ScaleFaults scales = ScaleFaults::InBlocks(tensor);
  const DTypeKind kind = Info(tensor.dtype()).kind;
  const std::optional<Companion> companion = FindCompanion(checkpoint_, entry.name(), tensor);
  if (companion) {
    lost_scales_.AddCompanion(entry.name(), *companion);
    scales = ScaleFaults::InCompanion(tensor, companion->encoding);
    if (companion->role != CompanionRole::kScale) profile.role = TensorRole::kComputed;
  } else if (tensor.dtype() == DType::kNVFP4 ||
             !ScaleNamesOf(entry.name(), tensor.dtype()).empty()) {
    profile.is_matrix = tensor.shape().size() >= 2;  // bitsandbytes packs one into [n, 1].
    if (profile.is_matrix) lost_scales_.AddPayload(entry.name(), tensor.dtype());
  } else if (kind == DTypeKind::kInteger || kind == DTypeKind::kBool) {
    return;  // Indices, counters and masks may hold anything.
  }
  jobs.Add({tensor},
           Examination{tensor, companion.has_value(), ValueSurvey(tensor.dtype(), profile),
                       std::move(scales)},
           [this, &name = entry.name()](const Examination& done) { Conclude(name, done); });
}

void HealthExaminer::Conclude(const std::string& name, const Examination& done) {
  const ValueSurvey& survey = done.values;
  Symptoms symptoms = NoSymptoms(done.tensor);
  if (done.scales.count() > 0) {
    symptoms.bad_scales = done.scales;
  } else if (survey.nonfinite().count() > 0 && !AreInfinitiesOfMask(survey)) {
    symptoms.nonfinite = survey.nonfinite();
  }
  const TensorRole role = survey.profile().role;
  const bool is_weight = role == TensorRole::kWeight || role == TensorRole::kTable;
  if (survey.zeros() == survey.profile().values) {
    symptoms.all_zero = is_weight && survey.profile().is_matrix;
  } else if (!survey.mask_like()) {
    if (is_weight || role == TensorRole::kMayBeZero) ExamineSizes(done, symptoms);
    if (is_weight) ExamineWeight(name, done, symptoms);
  }
  if (HasSymptoms(symptoms)) unhealthy_.emplace(name, std::move(symptoms));
}

void HealthExaminer::ExamineWeight(const std::string& name, const Examination& done,
                                   Symptoms& symptoms) {
  const ValueSurvey& survey = done.values;
  const TensorProfile& profile = survey.profile();
  symptoms.zero_experts = FindZeroExperts(survey);
  if (symptoms.zero_experts.empty()) {
    symptoms.hole = FindHole(profile, survey.zero_runs(), survey.zeros());
  }
  if (done.is_companion) return;  // Coarse scales may well be equal.
  symptoms.twin_experts =
      FindTwinExperts(done.tensor, survey.fingerprints(), symptoms.zero_experts);
  twins_.Add(name, done.tensor, profile, survey.fingerprints());
}

Symptoms& HealthExaminer::SymptomsOf(const std::string& name) {
  return unhealthy_.try_emplace(name, NoSymptoms(checkpoint_.at(name))).first->second;
}

}  // namespace ckptest::detail

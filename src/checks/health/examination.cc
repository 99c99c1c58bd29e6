#include "checks/health/examination.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "checks/health/leftovers.h"
#include "checks/health/name_parts.h"
#include "dtypes/dtype_table.h"
#include "models/schemes/packed_data.h"
#include "models/schemes/scale_conventions.h"
#include "tensor/data.h"
#include "tensor/extras.h"

namespace ckptest::detail {
namespace {

Tensor RelabelledAsBytes(const Tensor& tensor) {
  TensorData data =
      DeriveFrom(tensor, DType::kU8, {Info(tensor.dtype()).BytesOf(tensor.size()), 1});
  data.bytes = BytesOf(tensor);
  return MakeTensor(std::move(data));
}

// Those of activations differ by thousands of times between layers.
bool IsScaleOfWeight(std::string_view name, const Companion& companion) {
  if (companion.role != CompanionRole::kExtraScale) return companion.role == CompanionRole::kScale;
  const std::string_view parameter = EndingOfName(name).parameter;
  return parameter == "scale" || NameWords(parameter).HasAny({" weight "});
}

std::int64_t ExpertsOfScales(const Checkpoint& checkpoint, const Profiler& profiler,
                             const Tensor& scales, const Companion& companion) {
  if (scales.size() == 1 || companion.payload.empty()) return 1;
  const Tensor payload = checkpoint.at(companion.payload);
  if (payload.shape().size() < 3 || payload.size() == 0 || scales.shape().empty() ||
      payload.shape()[0] != scales.shape()[0]) {
    return 1;
  }
  const TensorProfile profile = profiler.ProfileOf(companion.payload, payload);
  // Packing can leave a small expert with too few values to count as one.
  return profile.of_experts ? payload.shape()[0] : profile.experts;
}

Examination PlanForCompanion(const Checkpoint& checkpoint, const Profiler& profiler,
                             const std::string& name, const Tensor& tensor,
                             const Companion& companion) {
  TensorProfile profile = profiler.ProfileOf(name, tensor);
  const bool may_be_zero =
      profile.role == TensorRole::kState || profile.role == TensorRole::kMayBeZero;
  if (companion.role != CompanionRole::kScale) profile.role = TensorRole::kComputed;
  Examination examination = {tensor, ValueSurvey(tensor.dtype(), profile),
                             ScaleFaults::InCompanion(tensor, companion.encoding), true};
  // bitsandbytes' second level holds differences from the mean, and a lone block has none.
  const bool is_lone_difference = tensor.size() == 1 && name.ends_with("nested_absmax");
  if (companion.role == CompanionRole::kOther || may_be_zero || is_lone_difference)
    return examination;

  const std::int64_t experts = ExpertsOfScales(checkpoint, profiler, tensor, companion);
  examination.dead_scales.emplace(tensor, companion.encoding, experts);
  if (IsScaleOfWeight(name, companion)) {
    examination.levels.emplace(companion.encoding, tensor.size(), experts);
  }
  return examination;
}

// Such as the scales of a quantised KV cache, which accompany no weight.
bool IsLoneActivationScale(std::string_view name, const Tensor& tensor) {
  if (tensor.size() != 1) return false;
  const std::optional<Companion> lone = AsLoneCompanion(name, tensor.dtype());
  return lone && lone->role == CompanionRole::kExtraScale;
}

float AsLevel(double value) {
  return static_cast<float>(std::min<double>(value, std::numeric_limits<float>::max()));
}

TensorLevels LevelsOfScales(std::string_view name, const Examination& done) {
  std::vector<float> peaks = done.levels->TypicalPeaks();
  const DType dtype = done.tensor.dtype();
  const bool is_wide = IsWideFloat(dtype);
  float largest = is_wide ? AsLevel(done.values.peaks().largest()) : 1;
  if (name.ends_with("weight_global_scale")) {  // This one divides.
    for (float& peak : peaks) peak = peak > 0 ? AsLevel(1.0 / peak) : 0;
    largest = std::ranges::max(peaks);
  }
  const bool is_loose = !is_wide || peaks.size() > 1 || done.values.profile().of_experts;
  return {is_loose ? Kinship::kLooseScale : Kinship::kScale, std::move(peaks), largest,
          is_wide ? "" : Info(done.levels->encoding()).name};
}

bool IsScaledToFillRange(DType dtype) { return IsNarrowFloat(dtype) || dtype == DType::kNVFP4; }

Kinship KinshipOf(const TensorProfile& profile, DType dtype) {
  if (profile.is_gain) return Kinship::kGain;
  if (!profile.is_weight() || !profile.is_matrix) return Kinship::kOther;
  if (Info(dtype).kind == DTypeKind::kInteger) return Kinship::kCodes;
  if (IsScaledToFillRange(dtype)) return Kinship::kNarrowMatrix;
  const bool is_loose = profile.of_experts || profile.experts > 1 || !profile.is_parameter;
  return is_loose ? Kinship::kLooseMatrix : Kinship::kMatrix;
}

}  // namespace

bool IsNarrowFloat(DType dtype) {
  const DTypeInfo& info = Info(dtype);
  return info.kind == DTypeKind::kFloat && info.block_bytes <= info.block_values;
}

bool IsWideFloat(DType dtype) {
  return Info(dtype).kind == DTypeKind::kFloat && !IsNarrowFloat(dtype);
}

void Examination::Absorb(const Chunk& stored) {
  Chunk chunk = stored;
  chunk.first *= values_per_stored;
  chunk.count *= values_per_stored;
  values.Absorb(chunk);
  scales.Absorb(chunk);
  if (levels) levels->Absorb(chunk);
  if (dead_scales) dead_scales->Absorb(chunk);
  if (negatives) negatives->Absorb(chunk);
  if (chunk.first == 0 && IsWideFloat(tensor.dtype()))
    has_addresses = StartsWithAddresses(chunk.bytes[0]);
}

void Examination::Merge(const Examination& later) {
  values.Merge(later.values);
  scales.Merge(later.scales);
  if (levels) levels->Merge(*later.levels);
  if (dead_scales) dead_scales->Merge(*later.dead_scales);
  if (negatives) negatives->Merge(*later.negatives);
}

std::optional<Examination> PlanExamination(const Checkpoint& checkpoint, const Profiler& profiler,
                                           const std::string& name, const Tensor& stored,
                                           LostScaleFinder& lost_scales) {
  if (IsExtra(DataOf(stored))) {
    return Examination{stored, ValueSurvey(stored.dtype(), profiler.ProfileOf(name, stored)),
                       ScaleFaults::InBlocks(stored)};
  }
  if (const std::optional<Companion> companion = FindCompanion(checkpoint, name, stored)) {
    lost_scales.AddCompanion(name, *companion);
    return PlanForCompanion(checkpoint, profiler, name, stored, *companion);
  }
  // So that FSDP can shard them, bitsandbytes can label its codes as floats. Some of those are NaN.
  const bool relabel = IsWideFloat(stored.dtype()) && IsPackedData(checkpoint, name, stored);
  const Tensor tensor = relabel ? RelabelledAsBytes(stored) : stored;
  const DType dtype = tensor.dtype();
  const DTypeKind kind = Info(dtype).kind;
  const bool is_payload = IsPayload(checkpoint, name, dtype);
  // Indices, counters and masks may hold anything.
  if (!is_payload && (kind == DTypeKind::kInteger || kind == DTypeKind::kBool)) return std::nullopt;

  TensorProfile profile = profiler.ProfileOf(name, tensor);
  if (is_payload) {
    profile.is_matrix = tensor.shape().size() >= 2;  // bitsandbytes packs one into [n, 1].
    profile.is_gain = profile.is_gain && !profile.is_matrix;
    if (profile.is_matrix) lost_scales.AddPayload(name, dtype);
  }
  Examination examination = {tensor, ValueSurvey(dtype, profile), ScaleFaults::InBlocks(tensor)};
  examination.values_per_stored = tensor.size() / stored.size();
  if (kind == DTypeKind::kQuantised || (profile.experts > 1 && kind != DTypeKind::kInteger)) {
    examination.levels.emplace(dtype, profile.values, profile.experts);
  }
  if (profile.is_variance && IsWideFloat(dtype)) examination.negatives = NegativeValues{dtype};
  if (IsLoneActivationScale(name, tensor)) examination.dead_scales.emplace(tensor, dtype, 1);
  return examination;
}

std::optional<TensorLevels> LevelsOf(std::string_view name, const Examination& done) {
  if (done.is_companion)
    return done.levels ? std::optional(LevelsOfScales(name, done)) : std::nullopt;
  const ValueSurvey& survey = done.values;
  const TensorProfile& profile = survey.profile();
  if (!profile.is_weight() && profile.role != TensorRole::kMayBeZero) return std::nullopt;
  const DType dtype = done.tensor.dtype();
  const Kinship kinship = KinshipOf(profile, dtype);
  // Other vectors, such as the decay rates of a state-space layer, differ too much between layers.
  if (kinship == Kinship::kOther && !profile.is_matrix && !profile.is_parameter)
    return std::nullopt;
  const std::string_view unit = IsScaledToFillRange(dtype) ? Info(dtype).name : "";
  if (survey.zeros() == survey.seen()) return TensorLevels{kinship, {}, 0, unit};

  double largest = survey.peaks().largest();
  if (largest == 0 || (survey.mask_like() && largest > 1) || profile.values == 1)
    return std::nullopt;
  const double typical = survey.peaks().typical();
  std::vector<float> peaks =
      done.levels ? done.levels->TypicalPeaks() : std::vector{AsLevel(typical)};
  if (Info(dtype).kind == DTypeKind::kQuantised) {
    // The survey knows only the blocks' scales, and the samples say how large a scale makes values.
    const double sampled = std::ranges::max(peaks);
    largest = sampled > 0 ? sampled * std::max(largest / typical, 1.0)
                          : std::numeric_limits<float>::max();
  }
  return TensorLevels{kinship, std::move(peaks),
                      std::max(AsLevel(largest), std::numeric_limits<float>::min()), unit};
}

}  // namespace ckptest::detail

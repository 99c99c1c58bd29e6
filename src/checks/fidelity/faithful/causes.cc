#include "checks/fidelity/faithful/causes.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "checks/fidelity/faithful/assessment.h"
#include "checks/fidelity/faithful/factors.h"
#include "checks/fidelity/float_rounding.h"
#include "models/config/config_files.h"
#include "models/config/quantisation_settings.h"
#include "models/decoding/decoded.h"
#include "models/layouts/gguf_layout.h"
#include "tensor/data.h"
#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// Null if there is none.
nlohmann::json RotationOf(const Checkpoint& model) {
  const auto& artifacts = DataOf(model).artifacts;
  if (artifacts.empty() || IsGguf(model)) return nullptr;
  const std::optional<Settings> settings = QuantisationSettingsIn(ConfigFolderOf(*artifacts[0]));
  for (const char* key : {"transform_config", "rotation"}) {
    const nlohmann::json* value = settings ? settings->Find(key) : nullptr;
    if (value != nullptr && !value->empty() && *value != false) return {{key, *value}};
  }
  return nullptr;
}

}  // namespace

std::string WrongZeroPointText(const Counterpart& pair, double slack) {
  const Decoding* decoding = DecodingOf(pair.subject);
  if (decoding == nullptr || !decoding->zeros) return "";
  const bool is_gptq = pair.subject.encoding().starts_with("gptq");
  const double levels = std::exp2(decoding->codes.bits);
  for (const double change : {1, -1}) {
    Decoding mended = *decoding;
    const auto changed = [=](double zero) {
      return is_gptq ? std::fmod(zero + change + levels, levels) : zero + change;  // GPTQ's wrap.
    };
    mended.zeros = decoding->zeros->Map(changed).Cast(DType::kF32);
    TensorData data = DataOf(pair.subject);
    data.bytes = BytesOf(Decoded(std::move(mended)));
    Counterpart trial = pair;
    trial.subject = MakeTensor(std::move(data));
    const Assessment assessment = Assess(trial, {slack});
    if (!assessment.holds()) continue;
    return Cat("likely cause: every zero point is off by one, too ", change > 0 ? "low" : "high",
               is_gptq ? ", as when checkpoint_format mixes up gptq and gptq_v2" : "",
               "; undone, relerr is ", Figure(assessment.deviation.relerr));
  }
  return "";
}

std::string HalfOfFoldText(const Counterpart& pair, double slack) {
  if (pair.subject.shape().size() != 2 || IsPlain(pair.subject)) return "";
  for (const Along along : {Along::kColumns, Along::kRows}) {
    const MeasuredFactors measured = MeasureFactors(pair.subject, pair.source, along);
    // Each factor takes away one value's error, so short lines prove nothing.
    if (pair.subject.size() < 16 * std::ssize(measured.factors) ||
        !std::ranges::all_of(measured.factors, [](double factor) { return factor > 0; })) {
      continue;
    }
    Counterpart trial = pair;
    trial.source = Multiplied(pair.source, measured.factors, along);
    const Assessment assessment = Assess(trial, {slack});
    if (!assessment.holds()) continue;
    if (Assess(pair, {slack}).deviation.relerr < 1.5 * assessment.deviation.relerr) continue;
    return Cat("likely cause: each ", along == Along::kRows ? "row" : "column",
               " is scaled by a factor of its own, as by AWQ or SmoothQuant, but no other tensor "
               "makes up for it; undone, relerr is ",
               Figure(assessment.deviation.relerr));
  }
  return "";
}

void RequireUnrotated(const Checkpoint& subject, const Checkpoint& source) {
  const nlohmann::json ours = RotationOf(subject);
  const nlohmann::json theirs = RotationOf(source);
  if (ours == theirs) return;
  ThrowArtifactError(DataOf(ours.is_null() ? source : subject).artifacts[0]->path,
                     Cat("its configuration has a ", (ours.is_null() ? theirs : ours).begin().key(),
                         ", so its weights were rotated, and a rotation cannot be judged"));
}

}  // namespace ckptest::detail

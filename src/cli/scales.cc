#include "cli/scales.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "checks/scales/check.h"
#include "checks/scales/scale_check.h"
#include "cli/inputs.h"
#include "cli/json_output.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "cli/scale_tensors.h"
#include "cli/scales_text.h"
#include "cli/wording.h"
#include "dtypes/scale_fields.h"
#include "io/atomic_write.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

// The bytes of each block type. Throws ArtifactError for an unknown type, which may have scales.
std::map<DType, std::int64_t> BytesOfBlockTypes(const Checkpoint& checkpoint) {
  std::map<DType, std::int64_t> types;
  for (const CheckpointEntry& entry : DataOf(checkpoint).entries) {
    const Tensor holder = HolderOfBlocks(entry.Resolve());
    if (!ScaleFieldsOf(holder.dtype()).empty() && holder.size() > 0) {
      types[holder.dtype()] += TensorBytes(holder);
    }
  }
  return types;
}

FieldScales ScanField(const Checkpoint& checkpoint, const ScaleField& field) {
  FieldScales scales = {field.name, ScanScales(checkpoint, field.dtype, field.name)};
  if (scales.stats.nonfinite == scales.stats.scales) return scales;
  for (const int percentile : {0, 1, 5, 25, 50, 75, 95, 99, 100}) {
    scales.percentiles[percentile] = scales.stats.Quantile(percentile / 100.0);
  }
  return scales;
}

std::vector<TypeScales> ScanBlockTypes(const Checkpoint& checkpoint) {
  const std::map<DType, std::int64_t> present = BytesOfBlockTypes(checkpoint);
  std::int64_t expected = 0;
  for (const auto& [dtype, bytes] : present) expected += bytes * std::ssize(ScaleFieldsOf(dtype));
  const Progress progress("reading scales", expected);

  std::vector<TypeScales> types;
  for (const auto& [dtype, bytes] : present) {
    types.push_back({dtype});
    for (const ScaleField& field : ScaleFieldsOf(dtype)) {
      types.back().fields.push_back(ScanField(checkpoint, field));
    }
  }
  return types;
}

// The distributions settle it, unless a fault is to be located or scales lie outside the blocks.
std::optional<Verdict> JudgeSurvey(const ScaleSurvey& survey) {
  std::int64_t scales = 0;
  std::int64_t nonfinite = 0;
  for (const TypeScales& type : survey.in_blocks) {
    for (const FieldScales& field : type.fields) {
      scales += field.stats.scales;
      nonfinite += field.stats.nonfinite;
    }
  }
  if (nonfinite > 0 || !survey.in_tensors.empty()) {
    const Progress progress("checking scales", BytesOfOnePass(survey.checkpoint));
    return JudgeScales(survey.checkpoint);
  }
  if (scales == 0) return std::nullopt;
  return Holds(Which(Cat("has ", Count(scales, "scale"), ", all finite")));
}

ScaleSurvey SurveyScales(std::string key, const Checkpoint& checkpoint) {
  ScaleSurvey survey = {std::move(key), checkpoint, ScanBlockTypes(checkpoint),
                        ScanScaleTensors(checkpoint)};
  if (const std::optional<Verdict> verdict = JudgeSurvey(survey)) {
    survey.outcome = verdict->holds ? Outcome::kHolds : Outcome::kViolated;
    survey.verdict = verdict->explain(Voice::kCommand);
  }
  return survey;
}

std::string FileNameOfInput(const Path& path) {
  const Path whole = absolute(path).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename().string();
}

std::string KeyOfInput(const Path& path, const std::vector<Path>& all) {
  const std::string name = FileNameOfInput(path);
  const auto is_namesake = [&](const Path& other) { return FileNameOfInput(other) == name; };
  return std::count_if(all.begin(), all.end(), is_namesake) > 1 ? path.string() : name;
}

std::vector<Path> WithoutRepeats(std::vector<Path> paths) {
  std::set<Path> seen;
  std::erase_if(paths, [&](const Path& path) { return !seen.insert(path).second; });
  return paths;
}

Outcome OutcomeOfSurveys(const std::vector<ScaleSurvey>& surveys) {
  std::optional<Outcome> worst;
  for (const ScaleSurvey& survey : surveys) worst = std::max(worst, survey.outcome);
  if (worst) return *worst;
  throw UsageError(surveys.size() == 1 ? CheckpointText(surveys[0].checkpoint) + " has no scales"
                                       : "none of the inputs has scales");
}

}  // namespace

double FieldScales::At(int percentile) const {
  const auto found = percentiles.find(percentile);
  return found == percentiles.end() ? std::nan("") : found->second;
}

Reply RunScales(const Settings& settings, const ScalesOptions& options) {
  const std::vector<Path> paths = WithoutRepeats(options.paths);
  const std::vector<Checkpoint> inputs = OpenInputs(paths, settings);
  RequireSafeOutputs({{"--out", options.out}, {"--samples", options.samples}}, FilesOf(inputs));

  std::vector<ScaleSurvey> surveys;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    surveys.push_back(SurveyScales(KeyOfInput(paths[i], paths), inputs[i]));
  }
  const Outcome outcome = OutcomeOfSurveys(surveys);
  if (options.out) WriteAtomically(*options.out, DistributionsJson(surveys));
  if (options.samples) WriteAtomically(*options.samples, SamplesJson(surveys));
  if (settings.json) return {outcome, ScalesJson(outcome, surveys)};

  std::vector<std::string> texts;
  for (const ScaleSurvey& survey : surveys) texts.push_back(ScalesText(survey));
  return {outcome, Join(texts, "\n")};
}

}  // namespace ckptest::detail::cli

#include "cli/scales.h"

#include <algorithm>
#include <set>
#include <utility>

#include "cli/inputs.h"
#include "cli/json_output.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "cli/scales_text.h"
#include "cli/wording.h"
#include "io/atomic_write.h"
#include "text/text.h"
#include "text/urls.h"

namespace ckptest::detail::cli {
namespace {

ScaleSurvey SurveyScales(std::string key, const Checkpoint& checkpoint) {
  const Progress progress("reading scales", BytesForDistributions(checkpoint));
  ScaleDistributions found = DistributionsOfScales(checkpoint);
  ScaleSurvey survey = {std::move(key), checkpoint, std::move(found.in_blocks),
                        std::move(found.in_tensors)};
  if (found.verdict) {
    survey.outcome = found.verdict->holds ? Outcome::kHolds : Outcome::kViolated;
    survey.verdict = found.verdict->explain(Voice::kCommand);
  }
  return survey;
}

std::string FileNameOfInput(const Path& path) {
  const Path whole = absolute(Path(WithoutSecrets(path))).lexically_normal();
  return (whole.has_filename() ? whole : whole.parent_path()).filename().string();
}

std::string KeyOfInput(const Path& path, const std::vector<Path>& all) {
  const std::string name = FileNameOfInput(path);
  const auto is_namesake = [&](const Path& other) { return FileNameOfInput(other) == name; };
  if (std::ranges::count_if(all, is_namesake) == 1) return name;
  // URLs may differ only in what is not shown.
  const std::string shown = WithoutSecrets(path);
  if (std::ranges::count(all, shown, WithoutSecrets) == 1) return shown;
  return Cat(shown, " (input ", std::ranges::find(all, path) - all.begin() + 1, ')');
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

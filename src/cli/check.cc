#include "cli/check.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <utility>

#include "checks/health/check.h"
#include "checks/intact/check.h"
#include "checks/lock/check.h"
#include "cli/check_junit.h"
#include "cli/contents.h"
#include "cli/inputs.h"
#include "cli/json_output.h"
#include "cli/name_advice.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "cli/wording.h"
#include "io/atomic_write.h"
#include "measure/bounds.h"
#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

CheckResult RunOneCheck(const std::string& name, std::int64_t expected_bytes,
                        const std::function<Verdict()>& judge) {
  const auto start = std::chrono::steady_clock::now();
  const Progress progress(name, expected_bytes);
  CheckResult result = {name};
  try {
    const Verdict verdict = judge();
    result.message = verdict.explain(Voice::kCommand);
    result.outcome = verdict.holds ? Outcome::kHolds : Outcome::kViolated;
  } catch (const Error& error) {
    result.message = MessageOf(error, Voice::kCommand);
  }
  result.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

CheckResult CheckAgainstLock(const Checkpoint& checkpoint, const Lock& lock,
                             const std::optional<double>& relerr) {
  const std::int64_t bytes = BytesOfOnePass(checkpoint);
  if (!relerr) {
    return RunOneCheck("MatchesLock", bytes, [&] { return JudgeLockBytes(checkpoint, lock); });
  }
  return RunOneCheck("NearLock", bytes, [&] {
    return JudgeLockNear(checkpoint, lock, ForEveryTensor({.relerr = relerr}));
  });
}

}  // namespace

Outcome CheckRun::outcome() const {
  for (const Outcome outcome : {Outcome::kViolated, Outcome::kError}) {
    const auto has_it = [&](const CheckResult& result) { return result.outcome == outcome; };
    if (std::any_of(results.begin(), results.end(), has_it)) return outcome;
  }
  return Outcome::kHolds;
}

std::vector<CheckResult> CheckSoundness(const Checkpoint& checkpoint) {
  return {RunOneCheck("IsIntact", FileBytes(checkpoint), [&] { return JudgeIntact(checkpoint); }),
          RunOneCheck("LooksHealthy", BytesOfOnePass(checkpoint),
                      [&] { return JudgeHealth(checkpoint); })};
}

std::string CheckResultText(const CheckResult& result) {
  return VerdictLine(result.outcome, Cat(Paint(Ink::kBold, result.name), ": ", result.message));
}

Reply RunCheck(const Settings& settings, const CheckOptions& options) {
  const std::vector<Output> outputs = {{"--junit", options.junit}};
  RequireSafeOutputs(outputs, {options.path, options.lock.value_or(options.path)});
  if (options.relerr) ValidateForLock({.relerr = options.relerr});
  const Inputs whole = OpenWhole({options.path}, settings.limits, options.lock);
  const Inputs inputs = Selected(whole, settings.selection);
  const Checkpoint& checkpoint = inputs.checkpoints[0];
  RequireSafeOutputs(outputs, FilesOf({checkpoint}));

  CheckRun run = {options.path, CheckSoundness(checkpoint)};
  if (inputs.lock) {
    CheckResult& result =
        run.results.emplace_back(CheckAgainstLock(checkpoint, *inputs.lock, options.relerr));
    if (result.outcome != Outcome::kHolds) result.message += FlagAdvice(whole, settings.selection);
  }
  if (options.junit) WriteAtomically(*options.junit, CheckJunit(run));
  if (settings.json) return {run.outcome(), CheckJson(checkpoint, run)};

  std::string text = Paint(Ink::kBold, CheckpointText(checkpoint)) + '\n';
  for (const CheckResult& result : run.results) text += CheckResultText(result);
  return {run.outcome(), std::move(text)};
}

}  // namespace ckptest::detail::cli

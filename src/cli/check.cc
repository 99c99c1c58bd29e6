#include "cli/check.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "checks/fidelity/agreement/check.h"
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
#include "text/errors.h"
#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

CheckResult ResultOf(const Check& check, const Ruling& ruling) {
  try {
    const Verdict& verdict = ruling.verdict();
    return {check.name, verdict.holds ? Outcome::kHolds : Outcome::kViolated,
            verdict.explain(Voice::kCommand)};
  } catch (const IoError&) {
    throw;
  } catch (const NothingToAgree&) {
    throw;
  } catch (const Error& error) {
    return {check.name, Outcome::kError, MessageOf(error, Voice::kCommand)};
  }
}

CheckRun RunChecks(const std::vector<Check>& checks, const Checkpoint& checkpoint) {
  const auto start = std::chrono::steady_clock::now();
  const Progress progress("checking", BytesOfOnePass(checkpoint));
  const std::vector<Ruling> rulings = JudgeTogether(checks, checkpoint);
  CheckRun run;
  for (std::size_t i = 0; i < checks.size(); ++i) {
    try {
      run.results.push_back(ResultOf(checks[i], rulings[i]));
    } catch (const NothingToAgree& nothing) {
      run.skipped.push_back(Cat(checks[i].name, ": ", nothing.reason));
    }
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  for (CheckResult& result : run.results)
    result.seconds = time.count() / static_cast<double>(run.results.size());
  return run;
}

std::vector<Check> SoundnessChecks() { return {IntactCheck(), HealthCheck(), AgreementCheck()}; }

// They are in the file, and so part of its health, although the view has no name for them.
void AddHealthOfTables(const Checkpoint& tables, std::vector<CheckResult>& results) {
  const CheckResult theirs = RunChecks({HealthCheck()}, tables).results[0];
  CheckResult& health = *std::ranges::find(results, theirs.name, &CheckResult::name);
  if (theirs.outcome == Outcome::kHolds) return;
  const std::string text = "among the tables that the converter computed, " + theirs.message;
  health.message = health.outcome == Outcome::kHolds ? text : health.message + Line(text);
  if (health.outcome != Outcome::kViolated) health.outcome = theirs.outcome;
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
  return RunChecks(SoundnessChecks(), checkpoint).results;
}

std::string CheckResultText(const CheckResult& result) {
  return VerdictLine(result.outcome, Cat(Paint(Ink::kBold, result.name), ": ", result.message));
}

Reply RunCheck(const Settings& settings, const CheckOptions& options) {
  const std::vector<Output> outputs = {{"--junit", options.junit}};
  RequireSafeOutputs(outputs, {options.path, options.lock.value_or(options.path)});
  if (options.tolerance.relerr) ValidateForLock(options.tolerance);
  const Inputs whole = OpenWhole({options.path}, settings.limits, options.lock);
  const Inputs inputs = Selected(whole, settings.selection);
  const Checkpoint& checkpoint = inputs.checkpoints[0];
  RequireSafeOutputs(outputs, FilesOf({checkpoint}));

  std::vector<Check> checks = SoundnessChecks();
  if (inputs.lock)
    checks.push_back(options.tolerance.relerr ? NearLockCheck(*inputs.lock, options.tolerance)
                                              : LockCheck(*inputs.lock));
  CheckRun run = RunChecks(checks, checkpoint);
  run.path = options.path;
  if (inputs.lock && run.results.back().outcome != Outcome::kHolds) {
    run.results.back().message += FlagAdvice(whole, settings.selection);
  }
  if (inputs.computed_tables) AddHealthOfTables(*inputs.computed_tables, run.results);
  if (options.junit) WriteAtomically(*options.junit, CheckJunit(run));
  if (settings.json) return {run.outcome(), CheckJson(checkpoint, run)};

  std::string text = Paint(Ink::kBold, CheckpointText(checkpoint)) + '\n';
  for (const CheckResult& result : run.results) text += CheckResultText(result);
  for (const std::string& note : run.skipped) text += Paint(Ink::kDim, "SKIP  " + note) + '\n';
  return {run.outcome(), std::move(text)};
}

}  // namespace ckptest::detail::cli

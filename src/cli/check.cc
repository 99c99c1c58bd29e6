#include "cli/check.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <utility>

#include "checks/adapted.h"
#include "checks/fidelity/agreement/check.h"
#include "checks/fidelity/faithful/check.h"
#include "checks/fidelity/rounding/check.h"
#include "checks/health/check.h"
#include "checks/intact/check.h"
#include "checks/lock/check.h"
#include "cli/check_html.h"
#include "cli/check_junit.h"
#include "cli/contents.h"
#include "cli/inputs.h"
#include "cli/json_output.h"
#include "cli/name_advice.h"
#include "cli/out_of_memory.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "cli/terminal.h"
#include "cli/wording.h"
#include "io/atomic_write.h"
#include "models/layouts/onnx_names.h"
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

CheckRun RunChecks(std::vector<Check> checks, const Checkpoint& checkpoint, std::int64_t bytes,
                   double sample = 1) {
  for (Check& check : checks) check = OnSample(std::move(check), sample);
  const auto start = std::chrono::steady_clock::now();
  const Progress progress("checking",
                          static_cast<std::int64_t>(sample * static_cast<double>(bytes)));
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

CheckRun RunChecks(const std::vector<Check>& checks, const Checkpoint& checkpoint) {
  return RunChecks(checks, checkpoint, BytesOfOnePass(checkpoint));
}

std::vector<Check> SoundnessChecks(Checksums checksums = Checksums::kAll) {
  return {IntactCheck(checksums), HealthCheck(), AgreementCheck()};
}

// A part must not read the whole file. But a view may hide stored tensors from every part.
Checksums ChecksumsWanted(const Selection& selection, double sample) {
  if (sample < 1) return Checksums::kNone;
  return selection.part && !selection.dequantize ? Checksums::kOfOwnTensors : Checksums::kAll;
}

// They are in the file, and so part of its health, although the view has no name for them.
void AddHealthOfTables(const Checkpoint& tables, std::vector<CheckResult>& results) {
  const CheckResult theirs = RunChecks({HealthCheck()}, tables).results[0];
  CheckResult& health = *std::ranges::find(results, theirs.name, &CheckResult::name);
  if (theirs.outcome == Outcome::kHolds) return;
  const std::string text = "among the tables that the converter computed, " + theirs.message;
  health.message = health.outcome == Outcome::kHolds ? text : health.message + Line(text);
  if (health.outcome != Outcome::kViolated) health.outcome = theirs.outcome;
}

using ReportPtr = std::shared_ptr<const FaithfulReport>;

// `others` share the pass, and come first.
CheckRun RunFidelityChecks(std::vector<Check> others, const SourceScope& scope,
                           const Source& source, const CheckOptions& options) {
  ReportPtr report;
  const double slack = source.options.slack;
  others.push_back(FaithfulCheck(source.model, slack, scope.ignore,
                                 [&report](ReportPtr done) { report = std::move(done); }));
  if (source.options.rounded) others.push_back(RoundingCheck(source.model, slack, scope.ignore));
  const auto is_read = [&](const auto& entry) { return !scope.keeps || scope.keeps(entry.name); };
  std::int64_t bytes = BytesOfOnePass(scope.subject, is_read);
  for (const Checkpoint& part : source.opened) bytes += BytesOfOnePass(part, is_read);
  CheckRun run = RunChecks(others, scope.subject, bytes, options.sample);
  if (options.html && report) {
    const Progress progress("looking for causes");
    run.rows = FaithfulRows(*report);
  }
  return run;
}

// What the checks that need no source look at. With a source, the globs go by the names of both
// sides, and only a lock still needs a layout or a scheme to be undone.
Inputs SelectedWithin(const Inputs& whole, Selection selection, const SourceScope& scope) {
  selection.select = selection.except = {};
  selection.part.reset();
  if (!whole.lock) {
    selection.dequantize = false;
    selection.hf_layout = scope.keeps && IsOnnx(whole.checkpoints[0]);  // It may have no names.
  }
  const Inputs inputs = Selected(whole, selection);
  return scope.keeps ? Narrowed(inputs, scope.keeps) : inputs;
}

CheckRun CheckOne(const Inputs& whole, const std::optional<Source>& source,
                  const Selection& selection, const CheckOptions& options) {
  const SourceScope scope =
      source ? ScopeOf(whole.checkpoints[0], *source, selection) : SourceScope();
  const Inputs inputs =
      source ? SelectedWithin(whole, selection, scope) : Selected(whole, selection);
  const Checkpoint& checkpoint = inputs.checkpoints[0];
  std::vector<Check> checks = SoundnessChecks(ChecksumsWanted(selection, options.sample));
  if (inputs.lock)
    checks.push_back(options.tolerance.relerr ? NearLockCheck(*inputs.lock, options.tolerance)
                                              : LockCheck(*inputs.lock));
  if (source && &DataOf(checkpoint) != &DataOf(scope.subject)) {
    for (Check& check : checks) check = OnView(std::move(check), checkpoint);
  }
  CheckRun run = source ? RunFidelityChecks(checks, scope, *source, options)
                        : RunChecks(checks, checkpoint, BytesOfOnePass(checkpoint), options.sample);
  if (inputs.lock) {
    CheckResult& locked = *std::ranges::find(run.results, checks.back().name, &CheckResult::name);
    if (locked.outcome != Outcome::kHolds) locked.message += FlagAdvice(whole, selection);
  }
  if (inputs.computed_tables) AddHealthOfTables(*inputs.computed_tables, run.results);
  run.checkpoint = checkpoint;
  return run;
}

std::string CheckText(const std::vector<CheckRun>& runs, const std::optional<Source>& source) {
  std::vector<std::string> parts;
  for (const CheckRun& run : runs) {
    std::string text =
        Paint(Ink::kBold, run.checkpoint ? CheckpointText(*run.checkpoint) : PathText(run.path)) +
        '\n';
    if (source && run.checkpoint) text += Paint(Ink::kDim, "against " + source->Text()) + '\n';
    for (const CheckResult& result : run.results) text += CheckResultText(result);
    for (const std::string& note : run.skipped) text += Paint(Ink::kDim, "SKIP  " + note) + '\n';
    parts.push_back(std::move(text));
  }
  if (runs.size() == 1) return parts[0];
  std::string summary = Paint(Ink::kBold, TallyText(runs)) + '\n';
  for (const CheckRun& run : runs) summary += VerdictLine(run.outcome(), PathText(run.path));
  return Cat(Join(parts, "\n"), '\n', summary);
}

}  // namespace

CheckRun UnopenedRun(const Path& path, const std::string& message) {
  return {path, {{"Open", Outcome::kError, message}}};
}

Outcome WorstOutcome(const std::vector<CheckRun>& runs) {
  return std::ranges::max_element(runs, {}, &CheckRun::outcome)->outcome();
}

std::string TallyText(const std::vector<CheckRun>& runs) {
  std::vector<std::string> parts;
  const auto add = [&](Outcome outcome, std::string_view one, std::string_view many) {
    const std::int64_t count = std::ranges::count(runs, outcome, &CheckRun::outcome);
    if (count > 0) parts.push_back(Count(count, one, many));
  };
  add(Outcome::kHolds, "passes", "pass");
  add(Outcome::kViolated, "fails", "fail");
  add(Outcome::kError, "cannot be judged", "cannot be judged");
  return Cat(Count(std::ssize(runs), "checkpoint"), ": ", Join(parts, ", "));
}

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

std::vector<CheckResult> CheckFidelity(const SourceScope& scope, const Source& source) {
  return RunFidelityChecks({}, scope, source, {}).results;
}

std::string CheckResultText(const CheckResult& result) {
  return VerdictLine(result.outcome, Cat(Paint(Ink::kBold, result.name), ": ", result.message));
}

Reply RunCheck(const Settings& settings, const CheckOptions& options) {
  const std::vector<Output> outputs = {{"--junit", options.junit}, {"--html", options.html}};
  std::vector<Path> shared;
  for (const auto& path : {options.lock, options.source.path, options.source.adapter}) {
    if (path) shared.push_back(*path);
  }
  std::vector<Path> named = options.paths;
  named.insert(named.end(), shared.begin(), shared.end());
  RequireSafeOutputs(outputs, named);
  if (options.tolerance.relerr) ValidateForLock(options.tolerance);
  OnSample({}, options.sample);  // It refuses a wrong share.
  const std::optional<Lock> lock = OpenWhole({}, settings.limits, options.lock).lock;
  const std::optional<Source> source = OpenSource(options.source, settings);
  if (source) RequireSafeOutputs(outputs, FilesOf(source->opened));

  // Of several paths, one that goes wrong is a result like the others.
  std::vector<CheckRun> runs(options.paths.size());
  const auto attempt = [&](std::size_t i, const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      if (runs.size() == 1) throw;
      runs[i] = UnopenedRun(options.paths[i], MessageOf(error, Voice::kCommand));
    }
  };
  // All are opened first, so that an unsafe output is refused before the long work.
  std::vector<std::vector<Checkpoint>> opened(runs.size());
  for (std::size_t i = 0; i < runs.size(); ++i) {
    attempt(i, [&] { opened[i] = OpenWhole({options.paths[i]}, settings.limits).checkpoints; });
    RequireSafeOutputs(outputs, FilesOf(opened[i]));
  }
  for (std::size_t i = 0; i < runs.size(); ++i) {
    if (opened[i].empty()) continue;
    std::vector<Path> in_use = shared;
    in_use.insert(in_use.begin(), options.paths[i]);
    NameIfOutOfMemory(in_use);
    attempt(i, [&] { runs[i] = CheckOne({opened[i], lock}, source, settings.selection, options); });
    runs[i].path = options.paths[i];
  }
  for (CheckRun& run : runs) run.part = settings.selection.part;
  if (options.html && source) WriteAtomically(*options.html, CheckHtml(runs, *source));
  if (options.junit) WriteAtomically(*options.junit, CheckJunit(runs));
  return {WorstOutcome(runs), settings.json ? CheckJson(runs, source) : CheckText(runs, source)};
}

}  // namespace ckptest::detail::cli

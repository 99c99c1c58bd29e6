// ckptest check
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/tolerance.h"
#include "cli/command.h"
#include "cli/page.h"
#include "cli/source.h"

namespace ckptest::detail::cli {

struct CheckOptions {
  std::vector<Path> paths;
  SourceOptions source;
  std::optional<Path> lock;
  Tolerance tolerance;  // With no bound, only the locked bytes pass.
  double sample = 1;
  std::optional<Path> junit;
  std::optional<Path> html;
};

struct CheckResult {
  std::string name;  // The matcher's.
  Outcome outcome = Outcome::kError;
  std::string message = {};  // Escaped. It may have several lines.
  double seconds = 0;        // An equal share of the pass.
};

struct CheckRun {
  Path path;
  std::vector<CheckResult> results;
  std::vector<std::string> skipped =
      {};  // "AgreesWithItsConfig: there is no config.json beside it"
  std::optional<Checkpoint> checkpoint = {};  // Unless it did not open.
  std::vector<PageRow> rows = {};             // For --html.
  std::optional<PartNumber> part = {};

  // One violation settles it, even if it keeps another check from being judged.
  Outcome outcome() const;
};

// Its one result is "Open", with the error.
CheckRun UnopenedRun(const Path& path, const std::string& message);

// The highest of their exit codes.
Outcome WorstOutcome(const std::vector<CheckRun>& runs);

// "3 checkpoints: 1 passes, 2 fail"
std::string TallyText(const std::vector<CheckRun>& runs);

// IsIntact, LooksHealthy and, if there is a configuration, AgreesWithItsConfig. One that cannot be
// judged is a result too, not an exception.
std::vector<CheckResult> CheckSoundness(const Checkpoint& checkpoint);

// IsFaithfulTo and, with --rounded, IsRoundedFrom.
std::vector<CheckResult> CheckFidelity(const SourceScope& scope, const Source& source);

std::string CheckResultText(const CheckResult& result);

Reply RunCheck(const Settings& settings, const CheckOptions& options);

}  // namespace ckptest::detail::cli

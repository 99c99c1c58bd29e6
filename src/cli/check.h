// ckptest check
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/tolerance.h"
#include "cli/command.h"

namespace ckptest::detail::cli {

struct CheckOptions {
  Path path;
  std::optional<Path> lock;
  Tolerance tolerance;  // With no bound, only the locked bytes pass.
  std::optional<Path> junit;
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

  // One violation settles it, even if it keeps another check from being judged.
  Outcome outcome() const;
};

// IsIntact, LooksHealthy and, if there is a configuration, AgreesWithItsConfig. One that cannot be
// judged is a result too, not an exception.
std::vector<CheckResult> CheckSoundness(const Checkpoint& checkpoint);

std::string CheckResultText(const CheckResult& result);

Reply RunCheck(const Settings& settings, const CheckOptions& options);

}  // namespace ckptest::detail::cli

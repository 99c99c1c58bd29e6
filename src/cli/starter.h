// The text of the project that `ckptest init` writes.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/check.h"
#include "cli/command.h"

namespace ckptest::detail::cli {

inline constexpr std::string_view kStarterBuildFile = "CMakeLists.txt";
inline constexpr std::string_view kStarterTestFile = "checkpoint_test.cc";
inline constexpr std::string_view kStarterLockFile = "checkpoint.lock.json";

std::string StarterBuildText();

// Its paths are absolute, or relative to the project.
struct Starter {
  Path checkpoint;
  std::vector<CheckResult> soundness;
  SourceOptions source;
  std::vector<CheckResult> fidelity = {};
};

// Each check becomes a test, which is disabled unless the check holds today.
std::string StarterTestText(const Starter& starter, const Settings& settings);

}  // namespace ckptest::detail::cli

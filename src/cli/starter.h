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

// `checkpoint` is absolute, or relative to the project. Each check becomes a test, which is
// disabled unless the check holds today.
std::string StarterTestText(const Path& checkpoint, const Settings& settings,
                            const std::vector<CheckResult>& checks);

}  // namespace ckptest::detail::cli

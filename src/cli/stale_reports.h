// CI reads a JUnit file without asking which run wrote it. So from the start of a call until its
// checks are reported, and after any error, the file of --junit says that the call failed.
#pragma once

#include <string>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest::detail::cli {

// Both go by the raw arguments, which need not parse. They replace nothing but a JUnit report.

// Throws ArtifactError if an earlier report can be neither replaced nor emptied.
void WithdrawEarlierReports(const std::vector<std::string>& arguments, const Path& subject);

// Also writes a report where there is none. It does what it can, and throws no Error of its own.
void ReportFailedCall(const std::vector<std::string>& arguments, const Path& subject,
                      const std::string& message);

}  // namespace ckptest::detail::cli

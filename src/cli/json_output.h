// All the JSON that the command writes. Each function gives one whole value, in ASCII, and strict:
// a figure that is not finite is the string "Infinity", "-Infinity" or "NaN", and text that is not
// UTF-8 is escaped as it is on the terminal.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/check.h"
#include "cli/diff.h"
#include "cli/ls.h"
#include "cli/scales.h"

namespace ckptest::detail::cli {

// The replies of --json.
std::string ListingJson(const Listing& listing);
std::string DiffJson(const Diff& diff);
std::string ScalesJson(Outcome outcome, const std::vector<ScaleSurvey>& surveys);
std::string CheckJson(const std::vector<CheckRun>& runs, const std::optional<Source>& source);
std::string WrittenJson(const Checkpoint& checkpoint, const std::vector<Path>& files,
                        const std::vector<CheckResult>& checks = {});
std::string ErrorJson(const std::string& message);
std::string NoteJson(const std::string& key, const std::string& text);

// The files of `scales --out` and `scales --samples`, whose keys other tools rely on.
std::string DistributionsJson(const std::vector<ScaleSurvey>& surveys);
std::string SamplesJson(const std::vector<ScaleSurvey>& surveys);

}  // namespace ckptest::detail::cli

// Wording about JSON documents, which may be far too large to print.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

namespace ckptest::detail {

// Escaped and on one line. Past a few hundred characters, the rest is counted:
// {"tokens": ["<s>", "</s>", ... 151,934 more], ... 20 more}
std::string BriefJson(const nlohmann::json& value);

// Null if there is nothing at `pointer`.
const nlohmann::json* FindInJson(const nlohmann::json& root,
                                 const nlohmann::json_pointer<std::string>& pointer);

// A clause that says how far `pointer` leads, and what is there instead.
std::string ExplainAbsenceInJson(const nlohmann::json& root,
                                 const nlohmann::json_pointer<std::string>& pointer);

}  // namespace ckptest::detail

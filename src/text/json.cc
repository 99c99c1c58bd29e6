#include "text/json.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "text/names.h"
#include "text/text.h"
#include "text/unicode.h"

namespace ckptest::detail {
namespace {

constexpr std::size_t kBriefJsonLength = 300;

void AppendBriefJsonString(std::string& out, std::string_view text) {
  const std::size_t shown = FirstCharacters(text, kBriefJsonLength).size();
  out += Cat('"', Escape(text.substr(0, shown)), '"');
  if (shown < text.size()) out += Cat("... ", Count(text.size() - shown, "more byte"));
}

// Stops adding items once `out` has `limit` characters, which also bounds the recursion.
void AppendBriefJson(std::string& out, const nlohmann::json& value, std::size_t limit) {
  if (value.is_string()) return AppendBriefJsonString(out, value.get_ref<const std::string&>());
  if (value.is_number_float() && !std::isfinite(value.get<double>())) {
    out += Figure(value.get<double>());
    return;
  }
  if (!value.is_structured()) {
    out += NameText(value.dump());
    return;
  }
  out += value.is_object() ? '{' : '[';
  auto unshown = static_cast<std::int64_t>(value.size());
  for (auto item = value.begin(); item != value.end(); ++item, --unshown) {
    if (item != value.begin()) out += ", ";
    if (out.size() >= limit) break;
    if (value.is_object()) out += Quoted(item.key()) + ": ";
    // One long member leaves room for those after it.
    const std::size_t share = unshown > 1 ? kBriefJsonLength / 3 : kBriefJsonLength;
    AppendBriefJson(out, *item, std::min(limit, out.size() + share));
  }
  if (unshown > 0) out += Cat("... ", Count(unshown), " more");
  out += value.is_object() ? '}' : ']';
}

std::string DescribeJsonDeadEnd(const nlohmann::json& value, const std::string& wanted) {
  if (value.is_array()) return Cat("is an array of ", Count(value.size(), "item"));
  if (!value.is_object() || value.empty()) return Cat("is ", BriefJson(value));
  std::vector<std::string> keys;
  for (auto item = value.begin(); item != value.end(); ++item) keys.push_back(item.key());
  constexpr std::size_t kMostKeys = 8;
  if (keys.size() <= kMostKeys) return Cat("has only ", NamesText(keys, kMostKeys));
  return Cat("has no ", Quoted(wanted), " among its ", Count(keys.size(), "key"),
             SuggestNames(wanted, keys));
}

}  // namespace

std::string BriefJson(const nlohmann::json& value) {
  std::string out;
  AppendBriefJson(out, value, kBriefJsonLength);
  return out;
}

const nlohmann::json* FindInJson(const nlohmann::json& root,
                                 const nlohmann::json::json_pointer& pointer) {
  try {
    return &root.at(pointer);
  } catch (const nlohmann::json::exception&) {
    return nullptr;
  }
}

std::string ExplainAbsenceInJson(const nlohmann::json& root,
                                 const nlohmann::json::json_pointer& pointer) {
  nlohmann::json::json_pointer absent = pointer;
  while (!FindInJson(root, absent.parent_pointer())) absent.pop_back();
  const nlohmann::json::json_pointer reached = absent.parent_pointer();
  return Cat("which has nothing at ", Quoted(pointer.to_string()), ": ",
             reached.empty() ? "the document" : Quoted(reached.to_string()), " ",
             DescribeJsonDeadEnd(root.at(reached), absent.back()));
}

}  // namespace ckptest::detail

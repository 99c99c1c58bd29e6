#include "models/config/settings.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "text/errors.h"
#include "text/json.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

bool IsWholeNumber(const nlohmann::json& value) {
  if (!value.is_number()) return false;
  const auto number = value.get<double>();
  return std::abs(number) < 0x1p62 && number == std::floor(number);
}

bool IsText(const nlohmann::json& value) { return value.is_string(); }

template <bool (*kFits)(const nlohmann::json&)>
bool IsListOf(const nlohmann::json& value) {
  return value.is_array() && std::all_of(value.begin(), value.end(), kFits);
}

}  // namespace

Settings::Settings(nlohmann::json object, std::filesystem::path path)
    : object_(std::make_shared<const nlohmann::json>(std::move(object))),
      path_(std::make_shared<const std::filesystem::path>(std::move(path))) {
  if (object_->is_object()) return;
  ThrowArtifactError(*path_, Cat("settings must be a JSON object, not ", BriefJson(*object_)));
}

Settings Settings::WithLead(std::string lead) const {
  Settings copy = *this;
  copy.lead_ = std::move(lead);
  return copy;
}

const nlohmann::json* Settings::Find(std::string_view key) const {
  const auto value = object_->find(key);
  return value == object_->end() || value->is_null() ? nullptr : &*value;
}

void Settings::RefuseValue(std::string_view key, std::string_view kind) const {
  ThrowArtifactError(path(), Cat(lead_, "the setting ", Quoted(key), " is ", BriefJson(*Find(key)),
                                 ", not ", kind));
}

template <class Value>
std::optional<Value> Settings::Get(std::string_view key, Test fits, std::string_view kind) const {
  const nlohmann::json* value = Find(key);
  if (value == nullptr) return std::nullopt;
  if (!fits(*value)) RefuseValue(key, kind);
  return value->get<Value>();
}

std::optional<bool> Settings::Flag(std::string_view key) const {
  return Get<bool>(
      key, [](const nlohmann::json& value) { return value.is_boolean(); }, "true or false");
}

std::optional<std::int64_t> Settings::Integer(std::string_view key) const {
  return Get<std::int64_t>(key, IsWholeNumber, "an integer");
}

std::optional<double> Settings::Number(std::string_view key) const {
  return Get<double>(
      key, [](const nlohmann::json& value) { return value.is_number(); }, "a number");
}

std::optional<std::string> Settings::Text(std::string_view key) const {
  return Get<std::string>(key, IsText, "a string");
}

std::optional<std::vector<std::int64_t>> Settings::Integers(std::string_view key) const {
  return Get<std::vector<std::int64_t>>(key, IsListOf<IsWholeNumber>, "a list of integers");
}

std::optional<std::vector<std::string>> Settings::Texts(std::string_view key) const {
  return Get<std::vector<std::string>>(key, IsListOf<IsText>, "a list of strings");
}

std::optional<Settings> Settings::Object(std::string_view key) const {
  const nlohmann::json* value = Find(key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_object()) RefuseValue(key, "an object");
  Settings inner = *this;
  inner.object_ = {object_, value};
  return inner;
}

std::vector<Settings> Settings::ObjectsIn(std::string_view key) const {
  std::vector<Settings> objects;
  const std::optional<Settings> outer = Object(key);
  if (!outer) return objects;
  for (const auto& item : outer->json().items()) {
    if (auto object = outer->Object(item.key())) objects.push_back(std::move(*object));
  }
  return objects;
}

}  // namespace ckptest::detail

// One object of a configuration file, with getters that check types:
//
//   const std::int64_t bits = settings.Integer("bits").value_or(4);
//
// A key that is absent or null gives nothing. One of another type throws ArtifactError, which names
// the file and the key. It is cheap to copy, and safe to share between threads.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ckptest::detail {

class Settings {
 public:
  // Throws ArtifactError unless `object` is one. `path` is where it came from.
  Settings(nlohmann::json object, std::filesystem::path path);

  const nlohmann::json& json() const { return *object_; }
  const std::filesystem::path& path() const { return *path_; }

  // The same, but errors begin with `lead`, which says what the settings were needed for.
  Settings WithLead(std::string lead) const;

  const nlohmann::json* Find(std::string_view key) const;
  std::optional<bool> Flag(std::string_view key) const;
  std::optional<std::int64_t> Integer(std::string_view key) const;  // 4.0 is one too.
  std::optional<double> Number(std::string_view key) const;
  std::optional<std::string> Text(std::string_view key) const;
  std::optional<std::vector<std::int64_t>> Integers(std::string_view key) const;
  std::optional<std::vector<std::string>> Texts(std::string_view key) const;
  std::optional<Settings> Object(std::string_view key) const;

  // The values of the object at `key`, each an object itself, in the order of their keys.
  std::vector<Settings> ObjectsIn(std::string_view key) const;

 private:
  using Test = bool (*)(const nlohmann::json&);

  template <class Value>
  std::optional<Value> Get(std::string_view key, Test fits, std::string_view kind) const;
  [[noreturn]] void RefuseValue(std::string_view key, std::string_view kind) const;

  std::shared_ptr<const nlohmann::json> object_;
  std::shared_ptr<const std::filesystem::path> path_;
  std::string lead_;
};

}  // namespace ckptest::detail

// The JSON published beside weights, and the metadata inside them. Target: ckptest::matchers.
//
//   EXPECT_THAT(ReadJson("model/config.json"), JsonAt<int>("/num_hidden_layers", Ge(12)));
//   EXPECT_THAT(Metadata(gguf), JsonAt<std::string>("/general.architecture", "llama"));
#pragma once

#include <gmock/gmock.h>

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <nlohmann/json.hpp>
#include <optional>
#include <ostream>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "ckptest/checkpoint.h"

namespace ckptest {

// Accepts a byte-order mark, UTF-16, and Python's NaN and Infinity. Throws ArtifactError for a
// file that is absent or broken (with the line and column), or has a duplicate key.
nlohmann::json ReadJson(const Path& path);

// GGUF's keys, safetensors' __metadata__ with its index's metadata, or a pickle's plain values.
// Always the whole file's, whatever the view. Throws UsageError if there is no file.
nlohmann::json Metadata(const Checkpoint& checkpoint);

// Matches if there is a value at the JSON pointer, it is a T, and `matcher` accepts it. Nothing is
// narrowed on the way, in containers either: 1.5, 2^40 and true are not ints, though 7.0 is. Only
// a fraction read as float is rounded. Throws UsageError for a malformed pointer.
template <class T = nlohmann::json>
[[nodiscard]] ::testing::Matcher<const nlohmann::json&> JsonAt(
    std::string pointer, std::type_identity_t<::testing::Matcher<const T&>> matcher = ::testing::_);

// Matches the same document. A failure lists the pointers that differ, each with both values.
// Numbers are equal if their values are, so 7 equals 7.0, and NaN equals NaN. A setting that was
// saved as a tensor is no part of Metadata().
//
//   EXPECT_THAT(Metadata(resumed), JsonEq(Metadata(uninterrupted)));
[[nodiscard]] ::testing::Matcher<const nlohmann::json&> JsonEq(nlohmann::json reference);

namespace detail {

void PrintJsonBriefly(const nlohmann::json& value, std::ostream* out);

// `match` gives nullopt for a value that is not of the type.
::testing::Matcher<const nlohmann::json&> MakeJsonAt(
    std::string pointer, std::string type_name, std::string description,
    std::function<std::optional<bool>(const nlohmann::json&, ::testing::MatchResultListener*)>
        match);

// Whether it is a number with no fraction, from `min` to `max`.
bool IsJsonInteger(const nlohmann::json& value, std::int64_t min, std::uint64_t max);
// Whether it is a number that a float with this precision and range can stand for.
bool IsJsonFloat(const nlohmann::json& value, int digits, double max);

// Whether nlohmann's conversion to T, if it succeeds, loses nothing.
template <class T>
bool JsonFits(const nlohmann::json& value) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::same_as<T, nlohmann::json> || std::same_as<T, bool> ||
                std::is_convertible_v<const char*, T>) {
    return true;
  } else if constexpr (std::integral<T>) {
    return IsJsonInteger(value, Limits::min(), Limits::max());
  } else if constexpr (std::floating_point<T>) {
    // JSON numbers are read as doubles, so a wider type holds them all.
    using Narrower = std::conditional_t<(sizeof(T) < sizeof(double)), T, double>;
    return IsJsonFloat(value, Limits::digits, std::numeric_limits<Narrower>::max());
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
      return value.is_array() && value.size() == sizeof...(kIndex) &&
             (JsonFits<std::remove_cv_t<std::tuple_element_t<kIndex, T>>>(value[kIndex]) && ...);
    }
    (std::make_index_sequence<std::tuple_size_v<T>>());
  } else if constexpr (requires { typename T::value_type; }) {
    if (!value.is_structured()) return JsonFits<typename T::value_type>(value);
    for (const nlohmann::json& item : value) {
      if constexpr (requires { typename T::mapped_type; }) {
        if (value.is_object() && JsonFits<typename T::mapped_type>(item)) continue;
      }
      if (value.is_object() || !JsonFits<typename T::value_type>(item)) return false;
    }
    return true;
  } else {
    return true;
  }
}

template <class T>
std::optional<T> JsonAs(const nlohmann::json& value) {
  if (!JsonFits<T>(value)) return std::nullopt;
  try {
    return std::optional<T>(std::in_place, value.get<T>());
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

template <class T>
std::string JsonTypeName() {
  if constexpr (std::same_as<T, bool>) {
    return "a bool";
  } else if constexpr (std::is_arithmetic_v<T>) {
    const char* kind = std::floating_point<T> ? "float"
                       : std::is_signed_v<T>  ? "integer"
                                              : "unsigned integer";
    return (sizeof(T) == 1 ? "an " : "a ") + std::to_string(8 * sizeof(T)) + "-bit " + kind;
  } else {
    return std::same_as<T, std::string> ? "a string" : "of the type asked for";
  }
}

}  // namespace detail

template <class T>
::testing::Matcher<const nlohmann::json&> JsonAt(
    std::string pointer, std::type_identity_t<::testing::Matcher<const T&>> matcher) {
  return detail::MakeJsonAt(
      std::move(pointer), detail::JsonTypeName<T>(), ::testing::DescribeMatcher<const T&>(matcher),
      [matcher](const nlohmann::json& value,
                ::testing::MatchResultListener* listener) -> std::optional<bool> {
        if constexpr (std::same_as<T, nlohmann::json>) {
          return matcher.MatchAndExplain(value, listener);
        } else {
          const std::optional<T> converted = detail::JsonAs<T>(value);
          if (!converted) return std::nullopt;
          return matcher.MatchAndExplain(*converted, listener);
        }
      });
}

}  // namespace ckptest

namespace nlohmann {

// GoogleTest would print a whole vocabulary when an assertion fails; this prints a few lines. Being
// a template, it yields to a PrintTo of your own.
template <class Json>
requires std::same_as<Json, json>
void PrintTo(const Json& value, std::ostream* out) {
  ckptest::detail::PrintJsonBriefly(value, out);
}

}  // namespace nlohmann

#include "ckptest/json.h"

#include <bit>
#include <cmath>

#include "text/json.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using JsonValueMatch =
    std::function<std::optional<bool>(const nlohmann::json&, ::testing::MatchResultListener*)>;

nlohmann::json::json_pointer ParseJsonPointer(const std::string& text) {
  try {
    return nlohmann::json::json_pointer(text);
  } catch (const nlohmann::json::exception&) {
    throw UsageError(Cat("JsonAt: ", Quoted(text),
                         " is not a JSON pointer; write it like \"/models/0/name\", with ~1 for a "
                         "slash within a key and ~0 for a tilde"));
  }
}

class JsonAtMatcher {
 public:
  using is_gtest_matcher = void;

  JsonAtMatcher(const std::string& pointer, std::string type_name, std::string description,
                JsonValueMatch match)
      : pointer_(ParseJsonPointer(pointer)),
        place_(Quoted(pointer)),
        type_name_(std::move(type_name)),
        description_(std::move(description)),
        match_(std::move(match)) {}

  bool MatchAndExplain(const nlohmann::json& root, ::testing::MatchResultListener* out) const {
    const nlohmann::json* value = FindInJson(root, pointer_);
    if (!value) {
      if (out->IsInterested()) *out << ExplainAbsenceInJson(root, pointer_);
      return false;
    }
    ::testing::StringMatchResultListener inner;
    const std::optional<bool> matches = match_(*value, out->IsInterested() ? &inner : out);
    if (out->IsInterested()) {
      *out << "whose value at " << place_ << " is " << BriefJson(*value);
      if (!matches) *out << ", which is not " << type_name_;
      if (!inner.str().empty()) *out << ", " << inner.str();
    }
    return matches.value_or(false);
  }

  void DescribeTo(std::ostream* out) const { *out << "has a value at " << place_ << Condition(); }
  void DescribeNegationTo(std::ostream* out) const {
    *out << "has no value at " << place_ << Condition();
  }

 private:
  std::string Condition() const { return " that " + description_; }

  nlohmann::json::json_pointer pointer_;
  std::string place_;
  std::string type_name_;
  std::string description_;
  JsonValueMatch match_;
};

}  // namespace

void PrintJsonBriefly(const nlohmann::json& value, std::ostream* out) { *out << BriefJson(value); }

::testing::Matcher<const nlohmann::json&> MakeJsonAt(std::string pointer, std::string type_name,
                                                     std::string description,
                                                     JsonValueMatch match) {
  return JsonAtMatcher(pointer, std::move(type_name), std::move(description), std::move(match));
}

bool IsJsonInteger(const nlohmann::json& value, std::int64_t min, std::uint64_t max) {
  if (value.is_number_unsigned()) return value.get<std::uint64_t>() <= max;
  if (!value.is_number()) return false;
  // Past 2^53 the text may have held another integer than the double that it was read as.
  const auto real = value.get<double>();
  if (value.is_number_float() && (real != std::trunc(real) || std::abs(real) > 0x1p53))
    return false;
  const auto number = value.get<std::int64_t>();
  return number >= min && std::cmp_less_equal(number, max);
}

bool IsJsonFloat(const nlohmann::json& value, int digits, double max) {
  if (value.is_number_float()) {
    const double size = std::abs(value.get<double>());
    const bool vanishes = digits == std::numeric_limits<float>::digits && size > 0 &&
                          size < std::numeric_limits<float>::denorm_min();
    return !std::isfinite(size) || (size <= max && !vanishes);
  }
  if (!value.is_number()) return false;
  const auto bits = value.get<std::uint64_t>();
  const std::uint64_t size = value.get<double>() < 0 ? -bits : bits;
  return 64 - std::countl_zero(size) - std::countr_zero(size) <= digits;
}

}  // namespace ckptest::detail

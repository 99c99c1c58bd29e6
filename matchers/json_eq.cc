#include <algorithm>
#include <cmath>
#include <memory>
#include <string>

#include "ckptest/json.h"
#include "dtypes/exact_value.h"
#include "text/findings.h"
#include "text/json.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

using nlohmann::json;

ExactValue NumberOf(const json& value) {
  if (value.is_number_float()) return value.get<double>();
  return value.is_number_unsigned() ? ExactValue(value.get<std::uint64_t>())
                                    : ExactValue(value.get<std::int64_t>());
}

bool AreEqualLeaves(const json& actual, const json& reference) {
  if (!actual.is_number() || !reference.is_number()) return actual == reference;
  const ExactValue left = NumberOf(actual);
  const ExactValue right = NumberOf(reference);
  return left == right || (std::isnan(left.nearest()) && std::isnan(right.nearest()));
}

// Long texts, such as chat templates, are shown from just before where they part.
std::string BothValuesText(const json& actual, const json& reference) {
  constexpr std::size_t kShown = 60;
  if (actual.is_string() && reference.is_string()) {
    const auto& left = actual.get_ref<const std::string&>();
    const auto& right = reference.get_ref<const std::string&>();
    if (std::max(left.size(), right.size()) > kShown) {
      const std::size_t shared = std::ranges::mismatch(left, right).in1 - left.begin();
      const std::size_t from = shared - std::min(shared, kShown / 4);
      return Cat("has ", Quoted(left.substr(from, kShown)), ", not ",
                 Quoted(right.substr(from, kShown)), ", from its byte ", from, " on");
    }
  }
  return Cat("is ", BriefJson(actual), ", not ", BriefJson(reference));
}

class JsonDifferences {
 public:
  JsonDifferences(const json& actual, const json& reference) { Compare(actual, reference); }

  bool empty() const { return count_ == 0; }

  std::string Text() const {
    return Cat("which differs in ", Count(count_, "place"), lines_,
               count_ > kMostLines ? Line(Cat("and ", Count(count_ - kMostLines), " more")) : "");
  }

 private:
  static constexpr std::int64_t kMostLines = 20;

  void Compare(const json& actual, const json& reference) {
    if (!actual.is_structured() || actual.type() != reference.type()) {
      if (!AreEqualLeaves(actual, reference))
        Note([&] { return BothValuesText(actual, reference); });
    } else if (actual.is_array()) {
      for (std::size_t i = 0; i < std::max(actual.size(), reference.size()); ++i) {
        CompareAt(Cat(i), i < actual.size() ? &actual[i] : nullptr,
                  i < reference.size() ? &reference[i] : nullptr);
      }
    } else {
      for (const auto& item : reference.items()) {
        CompareAt(item.key(), actual.contains(item.key()) ? &actual[item.key()] : nullptr,
                  &item.value());
      }
      for (const auto& item : actual.items()) {
        if (!reference.contains(item.key())) CompareAt(item.key(), &item.value(), nullptr);
      }
    }
  }

  void CompareAt(const std::string& key, const json* actual, const json* reference) {
    place_.push_back(key);
    if (actual == nullptr) {
      Note([&] { return "is missing; the reference has " + BriefJson(*reference); });
    } else if (reference == nullptr) {
      Note([&] { return Cat("is ", BriefJson(*actual), ", and the reference has nothing there"); });
    } else {
      Compare(*actual, *reference);
    }
    place_.pop_back();
  }

  void Note(const auto& describe) {
    if (++count_ > kMostLines) return;
    lines_ +=
        Line(Cat(place_.empty() ? "the document" : NameText(place_.to_string()), ' ', describe()));
  }

  json::json_pointer place_;
  std::int64_t count_ = 0;
  std::string lines_;
};

struct JsonEqMatcher {
  using is_gtest_matcher = void;

  bool MatchAndExplain(const json& actual, ::testing::MatchResultListener* out) const {
    const JsonDifferences differences(actual, *reference);
    if (!differences.empty()) *out << differences.Text();
    return differences.empty();
  }
  void DescribeTo(std::ostream* out) const { *out << "is equal to " << BriefJson(*reference); }
  void DescribeNegationTo(std::ostream* out) const {
    *out << "differs from " << BriefJson(*reference);
  }

  std::shared_ptr<const json> reference;
};

}  // namespace
}  // namespace detail

::testing::Matcher<const nlohmann::json&> JsonEq(nlohmann::json reference) {
  return detail::JsonEqMatcher{std::make_shared<const nlohmann::json>(std::move(reference))};
}

}  // namespace ckptest

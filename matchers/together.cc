#include "ckptest/matchers/together.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <sstream>
#include <string>
#include <utility>

#include "text/findings.h"
#include "text/text.h"
#include "verdict_matcher.h"

namespace ckptest {
namespace detail {
namespace {

// Null if the matcher has words of its own, as ResultOf has: it may judge some other subject.
const Check* CheckBehind(const CheckpointMatcher& matcher) {
  CheckCollector collector;
  matcher.DescribeTo(&collector);
  return collector.checks.size() == 1 && collector.str().empty() ? collector.checks[0] : nullptr;
}

SharedRulings ShareOnePass(const std::vector<CheckpointMatcher>& matchers,
                           const Checkpoint& subject) {
  std::vector<const Check*> distinct;
  std::vector<Check> checks;
  for (const CheckpointMatcher& matcher : matchers) {
    const Check* check = CheckBehind(matcher);
    if (check == nullptr || std::ranges::count(distinct, check) > 0) continue;
    distinct.push_back(check);
    checks.push_back(*check);
  }
  SharedRulings shared = {subject, {}};
  std::vector<Ruling> rulings = JudgeTogether(checks, subject);
  for (std::size_t i = 0; i < rulings.size(); ++i)
    shared.by_check.emplace(distinct[i], std::move(rulings[i]));
  return shared;
}

// One matcher of the list, and how it went.
class Member {
 public:
  // Explaining a shared verdict may diagnose, so that waits until somebody asks. Any other matcher
  // would have to run again, so it explains itself now.
  Member(CheckpointMatcher matcher, std::shared_ptr<const SharedRulings> shared)
      : matcher_(std::move(matcher)), shared_(std::move(shared)) {
    std::ostringstream why;
    const bool is_shared = CheckBehind(matcher_) != nullptr;
    holds_ = Match(is_shared ? nullptr : &why);
    if (!is_shared) explanation_ = why.str();
  }

  bool holds() const { return holds_; }

  // "it is not intact, where 1 of 8 stored CRCs is wrong"
  std::string Text() const {
    std::ostringstream why;
    if (!explanation_) Match(&why);
    const std::string explanation = explanation_.value_or(why.str());
    return Cat("it ", ::testing::DescribeMatcher<const Checkpoint&>(matcher_, !holds_),
               explanation.empty() ? "" : ", ", explanation);
  }

 private:
  bool Match(std::ostream* why) const {
    RulingsListener listener(*shared_, why);
    return matcher_.MatchAndExplain(shared_->subject, &listener);
  }

  CheckpointMatcher matcher_;
  std::shared_ptr<const SharedRulings> shared_;
  bool holds_ = false;
  std::optional<std::string> explanation_;
};

Verdict JudgeInOnePass(const std::vector<CheckpointMatcher>& matchers, const Checkpoint& subject) {
  const auto shared = std::make_shared<const SharedRulings>(ShareOnePass(matchers, subject));
  std::vector<Member> members;
  members.reserve(matchers.size());
  for (const CheckpointMatcher& matcher : matchers) members.emplace_back(matcher, shared);
  const std::int64_t failing = std::ranges::count(members, false, &Member::holds);
  return {failing == 0, [failing, members = std::move(members)](Voice) {
            const std::string all = Count(std::ssize(members), "check");
            std::string text = failing == 0 ? Cat("which passes ", all)
                                            : Cat("which fails ", failing, " of ", all);
            for (const Member& member : members) {
              if (failing == 0 || !member.holds()) text += Line(member.Text(), 0);
            }
            return text;
          }};
}

}  // namespace
}  // namespace detail

CheckpointMatcher InOnePass(std::vector<CheckpointMatcher> matchers) {
  if (matchers.empty()) throw UsageError("InOnePass has nothing to check: it is given no matcher");
  const auto describe = [&](bool negated, std::string_view conjunction) {
    std::vector<std::string> parts;
    parts.reserve(matchers.size());
    for (const CheckpointMatcher& matcher : matchers) {
      parts.push_back(
          detail::Cat('(', ::testing::DescribeMatcher<const Checkpoint&>(matcher, negated), ')'));
    }
    return detail::Join(parts, conjunction);
  };
  return detail::MakeMatcher<Checkpoint>(
      describe(false, " and "), describe(true, " or "),
      [matchers](const Checkpoint& subject) { return detail::JudgeInOnePass(matchers, subject); });
}

}  // namespace ckptest

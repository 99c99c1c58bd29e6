// Turns a check, or any function that gives a Verdict, into a GoogleMock matcher:
//
//   CheckpointMatcher IsIntact() { return MatcherOf(IntactCheck()); }
//
// A failing EXPECT_THAT runs its matcher twice; these measure once.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "checks/check.h"
#include "ckptest/matchers/types.h"

namespace ckptest::detail {

template <class Subject>
using Judging = std::function<Verdict(const Subject&)>;

// It can share a pass.
CheckpointMatcher MatcherOf(Check check);
EitherMatcher MatcherOf(Check check, Judging<Tensor> for_tensor);

// It runs by itself. Subject is Tensor, Checkpoint or std::map<double, Checkpoint>.
template <class Subject>
::testing::Matcher<const Subject&> MakeMatcher(std::string description, std::string negation,
                                               Judging<Subject> judge);

// GoogleMock hides what is inside a matcher, and passes only two things through Not() and through
// its conversions: the stream for a description, and the listener. InOnePass uses one of each.

// A matcher that can share a pass writes nothing to this stream, and adds its check.
struct CheckCollector : std::ostringstream {
  std::vector<const Check*> checks;
};

struct SharedRulings {
  Checkpoint subject;
  std::map<const Check*, Ruling> by_check;
};

// A matcher that finds its check and its subject here does not judge again.
struct RulingsListener : ::testing::MatchResultListener {
  RulingsListener(const SharedRulings& shared, std::ostream* out)
      : MatchResultListener(out), rulings(shared) {}

  const SharedRulings& rulings;
};

}  // namespace ckptest::detail

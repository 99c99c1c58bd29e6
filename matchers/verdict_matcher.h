// Turns a function that gives a Verdict into a GoogleMock matcher:
//
//   return MakeMatcher<Checkpoint>("is intact", "is not intact", JudgeIntact);
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <string>

#include "checks/verdict.h"
#include "ckptest/matchers/types.h"

namespace ckptest::detail {

template <class Subject>
using Judge = std::function<Verdict(const Subject&)>;

// A failing EXPECT_THAT runs its matcher twice; this one measures once. Subject is Tensor,
// Checkpoint or std::map<double, Checkpoint>.
template <class Subject>
::testing::Matcher<const Subject&> MakeMatcher(std::string description, std::string negation,
                                               Judge<Subject> judge);

// `judge` takes a Tensor or a Checkpoint.
template <class GenericJudge>
EitherMatcher MakeEitherMatcher(const std::string& description, const std::string& negation,
                                const GenericJudge& judge) {
  return {MakeMatcher<Tensor>(description, negation, judge),
          MakeMatcher<Checkpoint>(description, negation, judge)};
}

}  // namespace ckptest::detail

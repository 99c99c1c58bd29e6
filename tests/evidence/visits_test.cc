#include <algorithm>
#include <cmath>
#include <limits>
#include <random>

#include "ckptest/evidence.h"
#include "support/testing.h"

namespace ckptest::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;
using Visits = std::vector<Visit>;

// Visit 2 * (rounds * workload + round) leads its pair. In round r, "old" takes r + 2 times as
// long.
Visits FairVisits(int workloads = 2, int rounds = 3) {
  Visits visits;
  for (int w = 0; w < workloads; ++w) {
    for (int round = 0; round < rounds; ++round) {
      const std::string name = "op" + std::to_string(w);
      const double slow = 10.0 * (round + 2);
      const Visit pair[] = {{name, "old", round, {900, slow, 1}, {"x", "y"}},
                            {name, "new", round, {11, 500, 2, 9}, {"x", "y"}}};
      visits.insert(visits.end(), {pair[round % 2], pair[1 - round % 2]});
    }
  }
  return visits;
}

void MakeFailed(Visit& visit) {
  visit = {visit.workload, visit.variant, visit.round, {}, {}, "timed out"};
}

auto IsFair() { return IsFairComparison("old", "new"); }

TEST(SummarizePairs, DividesMediansRoundByRound) {
  Visits visits = FairVisits(2, 4);
  std::shuffle(visits.begin(), visits.end(), std::mt19937(1));
  const auto summaries = SummarizePairs(visits, "old", "new");
  EXPECT_EQ(summaries.size(), 2);
  EXPECT_THAT(summaries.at("op1").ratios, ElementsAre(2, 3, 4, 5));
  EXPECT_EQ(summaries.at("op1").median_ratio, 3.5);
  EXPECT_EQ(SummarizePairs(visits, "new", "old").at("op0").ratios.front(), 0.5);
}

TEST(SummarizePairs, LeavesOutIncompletePairs) {
  Visits visits = FairVisits();
  MakeFailed(visits[0]);
  visits[6].error = "crashed after timing";
  visits[8].samples.clear();
  visits.pop_back();
  const auto summaries = SummarizePairs(visits, "old", "new");
  EXPECT_THAT(summaries.at("op0").ratios, ElementsAre(3, 4));
  EXPECT_THAT(summaries.at("op1").ratios, IsEmpty());
  EXPECT_EQ(summaries.at("op1").median_ratio, std::nullopt);
}

TEST(SummarizePairs, RefusesWhatHasNoAnswer) {
  Visits visits = FairVisits();
  const auto summarize = [&] { SummarizePairs(visits, "old", "new"); };
  visits[3].samples[1] = std::nan("");
  EXPECT_THAT(summarize, ThrowsWith<UsageError>("op0, round 1, old", "samples[1] is NaN"));
  visits[3] = visits[2];
  EXPECT_THAT(summarize, ThrowsWith<UsageError>("op0, round 1, new", "2 such visits"));
  EXPECT_THAT([&] { SummarizePairs(visits, "a", "b"); }, ThrowsWith<UsageError>("new, old"));
  EXPECT_THROW(SummarizePairs(visits, "old", "old"), UsageError);
  EXPECT_THROW(SummarizePairs({}, "old", "new"), UsageError);
}

TEST(IsFairComparison, DescribesItself) {
  EXPECT_EQ(::testing::DescribeMatcher<const Visits&>(IsFair()),
            R"(is a fair comparison of "old" and "new")");
  EXPECT_EQ(::testing::DescribeMatcher<const Visits&>(IsFair(), true),
            R"(is not a fair comparison of "old" and "new")");
  Visits visits = FairVisits();
  MakeFailed(visits[4]);
  EXPECT_EQ(Rejection(visits, Not(IsFair())),
            "with 2 workloads in 3 rounds, where 1 of 12 visits record a failure");
  EXPECT_EQ(::testing::PrintToString(visits[0]), "(op0, round 0, old)");
}

TEST(IsFairComparison, AcceptsOtherFairSchedules) {
  Visits visits = FairVisits();
  EXPECT_THAT(visits, IsFairComparison("new", "old"));
  std::stable_sort(visits.begin(), visits.end(),
                   [](const Visit& a, const Visit& b) { return a.round < b.round; });
  EXPECT_THAT(visits, IsFair()) << "round by round";
  for (Visit& visit : visits) visit.input_digests = {std::to_string(++visit.round)};
  EXPECT_THAT(visits, IsFair()) << "counted from 1, with fresh inputs for each round";
  visits.push_back({"op0", "third", 1, {1}, {"z"}});
  EXPECT_THAT(visits, IsFair());
  for (Visit& visit : visits) MakeFailed(visit);
  EXPECT_THAT(visits, IsFair());
}

TEST(IsFairComparison, NamesEachFlaw) {
  Visits visits = FairVisits();
  visits[1].input_digests[1] = "z";
  std::swap(visits[4], visits[5]);
  visits[6].error = "out of\nmemory";
  visits[7].samples.clear();
  visits[8].samples[2] = 0;
  visits.pop_back();
  EXPECT_EQ(Rejection(visits, IsFair()), R"(which has 6 flaws
    op0, round 0, new: input_digests[1] is z, but old saw y
    op0, round 2, new: it ran first, as in round 1; the order must alternate
    op1, round 0, old: it failed with "out of\nmemory", yet has 3 samples
    op1, round 0, new: it has no samples, and no error that says why
    op1, round 1, new: samples[2] is 0, and a time is positive and finite
    op1, round 2, new: the visit is missing)");
}

TEST(IsFairComparison, RejectsAnyOneVisitSpoilt) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const std::vector<std::function<void(Visits&, std::size_t)>> faults = {
      [](Visits& v, std::size_t i) { v.erase(v.begin() + i); },
      [](Visits& v, std::size_t i) { v.push_back(v[i]); },
      [](Visits& v, std::size_t i) { v.erase(v.begin() + i / 2 * 2, v.begin() + i / 2 * 2 + 2); },
      [](Visits& v, std::size_t i) { std::swap(v[i], v[i ^ 1]); },
      [](Visits& v, std::size_t i) { v[i].variant = "typo"; },
      [](Visits& v, std::size_t i) { v[i].round = -1; },
      [](Visits& v, std::size_t i) { v[i].round = std::numeric_limits<int>::max(); },
      [](Visits& v, std::size_t i) { v[i].samples.back() = -1; },
      [](Visits& v, std::size_t i) { v[i].samples.back() = kInfinity; },
      [](Visits& v, std::size_t i) { v[i].samples.front() = std::nan(""); },
      [](Visits& v, std::size_t i) { v[i].input_digests.pop_back(); },
      [](Visits& v, std::size_t i) { v[i].input_digests = v[i ^ 1].input_digests = {}; },
      [](Visits& v, std::size_t i) { v[i].input_digests = v[i ^ 1].input_digests = {""}; },
      [](Visits& v, std::size_t i) {
        v[i] = {v[i].workload, v[i].variant, v[i].round, {}, {}, ""};
      }};
  for (std::size_t fault = 0; fault < faults.size(); ++fault) {
    for (std::size_t i = 0; i < FairVisits().size(); ++i) {
      Visits visits = FairVisits();
      const std::string workload = visits[i].workload;
      faults[fault](visits, i);
      EXPECT_THAT(Rejection(visits, IsFair()), HasSubstr(workload)) << fault << " at " << i;
    }
  }
}

TEST(IsFairComparison, FindsRoundsThatEveryWorkloadLacks) {
  Visits visits = FairVisits(1, 5);
  std::erase_if(visits, [](const Visit& visit) { return visit.round == 1 || visit.round == 2; });
  EXPECT_THAT(Rejection(visits, IsFair()),
              HasSubstr("op0, round 1 to round 2: the visits of old and new are missing"));
}

TEST(IsFairComparison, FitsOnAScreen) {
  Visits visits = FairVisits(500);
  for (Visit& visit : visits) visit.samples.clear();
  const std::string why = Rejection(visits, IsFair());
  EXPECT_LT(std::count(why.begin(), why.end(), '\n'), 20);
  EXPECT_THAT(why, HasSubstr("and 2,988 more"));
}

TEST(IsFairComparison, DoesNotPassOnNothing) {
  EXPECT_THROW(::testing::Value(Visits(), Not(IsFair())), UsageError);
  EXPECT_THROW(::testing::Value(FairVisits(), IsFairComparison("a", "b")), UsageError);
  EXPECT_THROW((void)IsFairComparison("old", "old"), UsageError);
}

}  // namespace
}  // namespace ckptest::test

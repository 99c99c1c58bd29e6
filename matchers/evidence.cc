#include "ckptest/evidence.h"

#include <ostream>
#include <utility>

#include "evidence/fairness.h"
#include "text/text.h"

namespace ckptest {
namespace {

// It reads no file, so there is no measurement worth remembering.
class FairComparisonMatcher {
 public:
  using is_gtest_matcher = void;

  FairComparisonMatcher(std::string baseline, std::string candidate)
      : baseline_(std::move(baseline)), candidate_(std::move(candidate)) {
    detail::ValidateVariants({baseline_, candidate_});
  }

  bool MatchAndExplain(const std::vector<Visit>& visits, std::ostream* out) const {
    const detail::Verdict verdict = detail::JudgeFairness(visits, {baseline_, candidate_});
    if (out != nullptr) *out << verdict.explain(detail::Voice::kCpp);
    return verdict.holds;
  }
  void DescribeTo(std::ostream* out) const { *out << "is " << Predicate(); }
  void DescribeNegationTo(std::ostream* out) const { *out << "is not " << Predicate(); }

 private:
  std::string Predicate() const {
    return detail::Cat("a fair comparison of ", detail::Quoted(baseline_), " and ",
                       detail::Quoted(candidate_));
  }

  std::string baseline_;
  std::string candidate_;
};

}  // namespace

::testing::Matcher<const std::vector<Visit>&> IsFairComparison(std::string baseline,
                                                               std::string candidate) {
  return FairComparisonMatcher(std::move(baseline), std::move(candidate));
}

}  // namespace ckptest

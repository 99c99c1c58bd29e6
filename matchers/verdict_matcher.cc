#include "verdict_matcher.h"

#include <memory>
#include <ostream>
#include <utility>

#include "io/float_environment.h"
#include "second_run.h"
#include "tensor/left_out.h"

namespace ckptest::detail {
namespace {

Verdict WithWhatWasLeftOut(const Checkpoint& subject, Verdict verdict) {
  std::string left_out = verdict.holds ? LeftOutText(subject) : "";
  if (left_out.empty()) return verdict;
  return {true, [checked = std::move(verdict.explain), left_out = std::move(left_out)](
                    Voice voice) { return checked(voice) + "; " + left_out; }};
}

template <class Subject>
Verdict WithWhatWasLeftOut(const Subject&, Verdict verdict) {
  return verdict;
}

// What the two halves of an EitherMatcher share, since only one of them is ever described.
struct MatcherCore {
  explicit MatcherCore(Check its_check) : check(std::move(its_check)) {}

  void Describe(const std::string& text, std::ostream& out) {
    if (auto* collector = dynamic_cast<CheckCollector*>(&out);
        collector != nullptr && check.start) {
      collector->checks.push_back(&check);
      return;
    }
    memo.NoticeDescription(out);
    out << text;
  }

  // Null unless InOnePass has judged this very subject.
  const Ruling* SharedRuling(const SubjectKey& subject,
                             ::testing::MatchResultListener* listener) const {
    const auto* shared = dynamic_cast<const RulingsListener*>(listener);
    if (shared == nullptr || !(SubjectKey(shared->rulings.subject) == subject)) return nullptr;
    const auto found = shared->rulings.by_check.find(&check);
    return found == shared->rulings.by_check.end() ? nullptr : &found->second;
  }

  const Check check;  // With no `start`, it is only the words.
  SecondRunMemo memo;
};

template <class Subject>
class VerdictMatcher final : public ::testing::MatcherInterface<const Subject&> {
 public:
  VerdictMatcher(std::shared_ptr<MatcherCore> core, Judging<Subject> judge)
      : core_(std::move(core)), judge_(std::move(judge)) {}

  bool MatchAndExplain(const Subject& subject,
                       ::testing::MatchResultListener* listener) const override {
    const DefaultFloatEnvironment environment;
    const SubjectKey key(subject);
    std::shared_ptr<Judgement> judgement = core_->memo.Recall(key);
    if (!judgement) {
      const Ruling* shared = core_->SharedRuling(key, listener);
      judgement = std::make_shared<Judgement>(Judgement{
          key, shared ? shared->verdict() : WithWhatWasLeftOut(subject, judge_(subject))});
      core_->memo.Keep(judgement);
    }
    if (listener->IsInterested()) {
      if (!judgement->explanation) judgement->explanation = judgement->verdict.explain(Voice::kCpp);
      *listener << *judgement->explanation;
    }
    return judgement->verdict.holds;
  }

  void DescribeTo(std::ostream* out) const override {
    core_->Describe(core_->check.description, *out);
  }
  void DescribeNegationTo(std::ostream* out) const override {
    core_->Describe(core_->check.negation, *out);
  }

 private:
  std::shared_ptr<MatcherCore> core_;
  Judging<Subject> judge_;
};

template <class Subject>
::testing::Matcher<const Subject&> MatcherOn(std::shared_ptr<MatcherCore> core,
                                             Judging<Subject> judge) {
  return ::testing::Matcher<const Subject&>(
      new VerdictMatcher<Subject>(std::move(core), std::move(judge)));
}

CheckpointMatcher CheckMatcherOn(const std::shared_ptr<MatcherCore>& core) {
  return MatcherOn<Checkpoint>(
      core, [core](const Checkpoint& subject) { return Judge(core->check, subject); });
}

}  // namespace

CheckpointMatcher MatcherOf(Check check) {
  return CheckMatcherOn(std::make_shared<MatcherCore>(std::move(check)));
}

EitherMatcher MatcherOf(Check check, Judging<Tensor> for_tensor) {
  const auto core = std::make_shared<MatcherCore>(std::move(check));
  return {MatcherOn(core, std::move(for_tensor)), CheckMatcherOn(core)};
}

template <class Subject>
::testing::Matcher<const Subject&> MakeMatcher(std::string description, std::string negation,
                                               Judging<Subject> judge) {
  return MatcherOn(
      std::make_shared<MatcherCore>(Check{"", std::move(description), std::move(negation)}),
      std::move(judge));
}

using RunsByRate = std::map<double, Checkpoint>;
template TensorMatcher MakeMatcher(std::string, std::string, Judging<Tensor>);
template CheckpointMatcher MakeMatcher(std::string, std::string, Judging<Checkpoint>);
template ::testing::Matcher<const RunsByRate&> MakeMatcher(std::string, std::string,
                                                           Judging<RunsByRate>);

}  // namespace ckptest::detail

#include "verdict_matcher.h"

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <ostream>
#include <thread>
#include <utility>
#include <vector>

#include "io/byte_source.h"
#include "io/file.h"
#include "tensor/data.h"

namespace ckptest::detail {
namespace {

// An address would not do: a loop's next subject is often made where the last one was.
struct SubjectKey {
  std::vector<std::weak_ptr<const void>> values;
  std::vector<double> labels = {};

  bool operator==(const SubjectKey& other) const {
    const auto same = [](const auto& a, const auto& b) {
      return !a.owner_before(b) && !b.owner_before(a);
    };
    return labels == other.labels &&
           std::equal(values.begin(), values.end(), other.values.begin(), other.values.end(), same);
  }
};

SubjectKey KeyOf(const Tensor& tensor) { return {{IdentityOf(tensor)}}; }
SubjectKey KeyOf(const Checkpoint& checkpoint) { return {{IdentityOf(checkpoint)}}; }

SubjectKey KeyOf(const std::map<double, Checkpoint>& runs) {
  SubjectKey key;
  for (const auto& [label, checkpoint] : runs) {
    key.labels.push_back(label);
    key.values.push_back(IdentityOf(checkpoint));
  }
  return key;
}

// A verdict, and its explanation once somebody has asked for it.
struct Judgement {
  SubjectKey subject;
  Verdict verdict;
  std::optional<std::string> explanation = {};
};

// Keeps each thread's last judgement, for the one second run that GoogleTest may ask for.
class JudgementMemo {
 public:
  std::optional<Judgement> Take(const SubjectKey& subject) {
    std::unique_lock lock(mutex_);
    auto last = by_thread_.extract(std::this_thread::get_id());
    lock.unlock();
    if (!last || !(last.mapped().subject == subject) || AnyOpenFileChanged()) return std::nullopt;
    return std::move(last.mapped());
  }

  void Keep(Judgement judgement) {
    const std::lock_guard lock(mutex_);
    by_thread_.emplace(std::this_thread::get_id(), std::move(judgement));
  }

 private:
  std::mutex mutex_;
  std::map<std::thread::id, Judgement> by_thread_;
};

template <class Subject>
class VerdictMatcher final : public ::testing::MatcherInterface<const Subject&> {
 public:
  VerdictMatcher(std::string description, std::string negation, Judge<Subject> judge)
      : description_(std::move(description)),
        negation_(std::move(negation)),
        judge_(std::move(judge)) {}

  bool MatchAndExplain(const Subject& subject,
                       ::testing::MatchResultListener* listener) const override {
    SubjectKey key = KeyOf(subject);
    // The second run always wants the explanation. A run that does not is a new assertion.
    std::optional<Judgement> remembered = memo_.Take(key);
    if (remembered && listener->IsInterested()) return Tell(*remembered, listener);

    const std::uint64_t borrowed_reads = BorrowedReadCount();
    Judgement judgement = {std::move(key), judge_(subject)};
    const bool holds = Tell(judgement, listener);
    // Borrowed memory may be rewritten before the next assertion, with nothing to show for it.
    if (BorrowedReadCount() == borrowed_reads) memo_.Keep(std::move(judgement));
    return holds;
  }

  void DescribeTo(std::ostream* out) const override { *out << description_; }
  void DescribeNegationTo(std::ostream* out) const override { *out << negation_; }

 private:
  static bool Tell(Judgement& judgement, ::testing::MatchResultListener* listener) {
    if (listener->IsInterested() && judgement.verdict.explain) {
      if (!judgement.explanation) judgement.explanation = judgement.verdict.explain(Voice::kCpp);
      *listener << *judgement.explanation;
    }
    return judgement.verdict.holds;
  }

  std::string description_;
  std::string negation_;
  Judge<Subject> judge_;
  mutable JudgementMemo memo_;
};

}  // namespace

template <class Subject>
::testing::Matcher<const Subject&> MakeMatcher(std::string description, std::string negation,
                                               Judge<Subject> judge) {
  return ::testing::Matcher<const Subject&>(
      new VerdictMatcher<Subject>(std::move(description), std::move(negation), std::move(judge)));
}

using RunsByRate = std::map<double, Checkpoint>;
template TensorMatcher MakeMatcher(std::string, std::string, Judge<Tensor>);
template CheckpointMatcher MakeMatcher(std::string, std::string, Judge<Checkpoint>);
template ::testing::Matcher<const RunsByRate&> MakeMatcher(std::string, std::string,
                                                           Judge<RunsByRate>);

}  // namespace ckptest::detail

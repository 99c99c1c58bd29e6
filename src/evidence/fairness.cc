#include "evidence/fairness.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::size_t kShownFairnessFlaws = 12;

std::optional<std::string> FindVisitFlaw(const Visit& visit) {
  if (visit.round < 0) return "the round is negative";
  if (visit.error) {
    if (visit.error->empty()) return "it failed, but its error is empty";
    if (visit.samples.empty()) return std::nullopt;
    return Cat("it failed with ", Quoted(*visit.error), ", yet has ",
               Count(std::ssize(visit.samples), "sample"));
  }
  if (visit.samples.empty()) return "it has no samples, and no error that says why";
  if (auto bad = FindBadSample(visit)) return bad;
  const auto& digests = visit.input_digests;
  if (digests.empty() || std::count(digests.begin(), digests.end(), "") > 0) {
    return "it lacks input digests, so nothing shows that both variants saw the same inputs";
  }
  return std::nullopt;
}

std::optional<std::string> FindInputMismatch(const Visit& baseline, const Visit& candidate) {
  const std::vector<std::string>& theirs = baseline.input_digests;
  const std::vector<std::string>& ours = candidate.input_digests;
  // A visit that failed need not have got as far as its inputs.
  if (ours.empty() || theirs.empty() || ours == theirs) return std::nullopt;
  if (ours.size() != theirs.size()) {
    return Cat("it has ", Count(std::ssize(ours), "input digest"), ", and ",
               NameText(baseline.variant), " has ", theirs.size());
  }
  const auto at = std::mismatch(ours.begin(), ours.end(), theirs.begin()).first - ours.begin();
  return Cat("input_digests[", at, "] is ", NameText(ours[at]), ", but ",
             NameText(baseline.variant), " saw ", NameText(theirs[at]));
}

class FairnessAudit {
 public:
  FairnessAudit(const std::vector<Visit>& visits, const VariantNames& variants)
      : variants_(variants) {
    const auto workloads = PairVisits(visits, variants);
    for (const Visit& visit : visits) {
      if (visit.round == 0) first_round_ = 0;
      last_round_ = std::max<std::int64_t>(last_round_, visit.round);
    }
    workloads_ = std::ssize(workloads);
    for (const auto& [workload, rounds] : workloads) CheckWorkload(workload, rounds);
  }

  Verdict verdict() const {
    if (flaws_.empty()) {
      const std::int64_t rounds = last_round_ - first_round_ + 1;
      return Holds(Cat("with ", Count(workloads_, "workload"), " in ", Count(rounds, "round"),
                       ", where ", Count(failed_visits_), " of ",
                       Count(2 * workloads_ * rounds, "visit"), " record a failure"));
    }
    std::string text = Cat("which has ", Count(std::ssize(flaws_), "flaw"));
    const std::size_t shown = std::min(flaws_.size(), kShownFairnessFlaws);
    for (std::size_t i = 0; i < shown; ++i) text += Line(flaws_[i]);
    if (shown < flaws_.size()) text += Line(Cat("and ", Count(flaws_.size() - shown), " more"));
    return Violated(text);
  }

 private:
  void CheckWorkload(const std::string& workload, const PairsByRound& rounds) {
    std::int64_t next_round = first_round_;
    const Visit* previous_leader = nullptr;
    for (const auto& [round, pair] : rounds) {
      NoteAbsentRounds(workload, next_round, std::int64_t{round} - 1);
      next_round = std::max(next_round, std::int64_t{round} + 1);
      for (const int side : {0, 1}) {
        CheckVisits({workload, std::string(variants_[side]), round}, pair[side]);
      }
      if (pair[0].size() != 1 || pair[1].size() != 1) continue;
      Note(*pair[1][0], FindInputMismatch(*pair[0][0], *pair[1][0]));
      const Visit* leader = std::min(pair[0][0], pair[1][0]);
      if (previous_leader != nullptr) CheckOrder(*previous_leader, *leader);
      previous_leader = leader;
    }
    NoteAbsentRounds(workload, next_round, last_round_);
  }

  void CheckVisits(const Visit& expected, const std::vector<const Visit*>& found) {
    if (found.empty()) Note(expected, "the visit is missing");
    if (found.size() > 1) Note(expected, Cat("the visit is there ", found.size(), " times"));
    for (const Visit* visit : found) {
      Note(*visit, FindVisitFlaw(*visit));
      if (visit->error) ++failed_visits_;
    }
  }

  void CheckOrder(const Visit& previous_leader, const Visit& leader) {
    if (previous_leader.round + 1 != leader.round || leader.variant != previous_leader.variant) {
      return;
    }
    Note(leader,
         Cat("it ran first, as in round ", previous_leader.round, "; the order must alternate"));
  }

  void NoteAbsentRounds(const std::string& workload, std::int64_t first, std::int64_t last) {
    if (first > last) return;
    flaws_.push_back(Cat(NameText(workload), ", round ", first,
                         first == last ? "" : Cat(" to round ", last), ": the visits of ",
                         NameText(variants_[0]), " and ", NameText(variants_[1]), " are missing"));
  }

  void Note(const Visit& visit, const std::optional<std::string>& flaw) {
    if (flaw) flaws_.push_back(Cat(VisitText(visit), ": ", *flaw));
  }

  VariantNames variants_;
  std::int64_t first_round_ = 1;
  std::int64_t last_round_ = 0;
  std::int64_t workloads_ = 0;
  std::int64_t failed_visits_ = 0;
  std::vector<std::string> flaws_;
};

}  // namespace

Verdict JudgeFairness(const std::vector<Visit>& visits, const VariantNames& variants) {
  return FairnessAudit(visits, variants).verdict();
}

}  // namespace ckptest::detail

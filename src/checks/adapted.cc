#include "checks/adapted.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "text/errors.h"
#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::string SampleText(double share) {
  return Cat("a sample of ", Figure(100 * share), "% of each large matrix");
}

class SampledInspection final : public Inspection {
 public:
  SampledInspection(const Checkpoint& checkpoint, const Check& check, double share)
      : inner_(check.start(checkpoint)), share_(share) {}

  void Plan(const PassEntry& entry, Jobs& jobs) override {
    const double of_others = std::exchange(jobs.sample, share_);
    inner_->Plan(entry, jobs);
    jobs.sample = of_others;
  }

  Verdict Conclude() override {
    Verdict verdict = inner_->Conclude();
    return {verdict.holds, [explain = std::move(verdict.explain), share = share_](Voice voice) {
              return explain(voice) + Line(Cat("only ", SampleText(share), " was read"));
            }};
  }

 private:
  std::unique_ptr<Inspection> inner_;
  double share_;
};

class ViewInspection final : public Inspection {
 public:
  ViewInspection(const Checkpoint& whole, const Check& check, const Checkpoint& view)
      : inner_(check.start(view)), view_(view), last_(DataOf(whole).entries.size() - 1) {}

  void Plan(const PassEntry& entry, Jobs& jobs) override {
    const std::vector<CheckpointEntry>& entries = DataOf(view_).entries;
    while (next_ < entries.size() &&
           (entries[next_].name <= entry.name() || entry.index() == last_)) {
      inner_->Plan({entries[next_], next_}, jobs);
      ++next_;
    }
  }

  Verdict Conclude() override { return inner_->Conclude(); }

 private:
  std::unique_ptr<Inspection> inner_;
  Checkpoint view_;
  std::size_t last_;
  std::size_t next_ = 0;
};

}  // namespace

Check OnSample(Check check, double share) {
  if (!(share > 0 && share <= 1)) {
    ThrowUsageError([share](Voice voice) {
      return Cat(Say(voice, "sample", "--sample"), " must be above 0 and at most 1, not ",
                 Figure(share));
    });
  }
  if (share == 1) return check;
  check.description += ", in " + SampleText(share);
  check.negation += ", in " + SampleText(share);
  check.start = Starting<SampledInspection>(check, share);
  return check;
}

Check OnView(Check check, Checkpoint view) {
  check.start = Starting<ViewInspection>(check, std::move(view));
  return check;
}

}  // namespace ckptest::detail

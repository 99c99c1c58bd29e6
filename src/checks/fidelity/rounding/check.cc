#include "checks/fidelity/rounding/check.h"

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>

#include "checks/comparison/pair_text.h"
#include "checks/fidelity/float_rounding.h"
#include "checks/fidelity/pairing.h"
#include "checks/fidelity/rounding/calibration.h"
#include "checks/fidelity/rounding/rule.h"
#include "checks/fidelity/rounding/tally.h"
#include "checks/fidelity/wording.h"
#include "models/decoding/decoded.h"
#include "tensor/data.h"
#include "text/errors.h"
#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// gpt-oss's experts and many of ONNX's weights are the transposes of what was quantised.
Counterpart AsQuantised(Counterpart pair) {
  if (DecodingOfTransposed(pair.subject) != nullptr) {
    pair.subject = pair.subject.Transposed();
    pair.source = pair.source.Transposed();
  }
  return pair;
}

[[noreturn]] void RefuseToTell(const std::string& why) {
  ThrowUsageError([why](Voice voice) {
    return Cat(Say(voice, "IsRoundedFrom", "--rounded"),
               " cannot tell what any quantised tensor was rounded from: ", why, "; ",
               Say(voice, "use IsFaithfulTo alone", "leave it out"));
  });
}

class RoundingInspection final : public Inspection {
 public:
  RoundingInspection(const Checkpoint& subject, const Checkpoint& source, double slack,
                     const std::vector<std::string>& ignore)
      : pairing_(Pairing::Of(subject, source, ignore)),
        slack_(slack),
        findings_(pairing_->misshapen()) {
    for (Finding& finding : findings_) finding.severity = 1;
  }

  void Plan(const PassEntry& entry, Jobs& jobs) override {
    for (const Counterpart& pair : pairing_->At(entry)) {
      if (pair.subject.size() == 0) continue;
      IsPlain(pair.subject) ? PlanPlain(pair, jobs) : PlanQuantised(AsQuantised(pair), jobs);
    }
  }

  Verdict Conclude() override {
    if (const std::optional<std::string> sign = signs_.Conclude()) RefuseToTell(*sign);
    if (!findings_.empty() || pairing_->unpaired() > 0) return Failure();
    if (quantised_ == 0 && untold_ > 0) {
      RefuseToTell(Cat("that is not possible for ", UntoldEncodingsText()));
    }
    if (quantised_ + plain_ == 0) {
      throw UsageError("IsRoundedFrom has nothing to check: every tensor is empty or ignored");
    }
    std::string text = Cat("is rounded from the source in ", Count(quantised_, "quantised tensor"),
                           " and ", Count(plain_, "plain one"), UntoldLine());
    if (const std::vector<std::string> forgiven = pairing_->Forgiven(); !forgiven.empty()) {
      text += Line("forgiven: " + Join(forgiven, "; "));
    }
    return Holds(Which(text));
  }

 private:
  void PlanPlain(const Counterpart& pair, Jobs& jobs) {
    ++plain_;
    jobs.Add({pair.subject, pair.source}, FloatRounding(pair), [this, pair](FloatRounding& done) {
      const bool holds = done.Holds(pair);
      signs_.AddPlain(pair.subject.shape(), done.sums().distance().relerr, holds);
      if (holds) return;
      const ValuePair& first = done.first_offender().value();
      Fail(pair, 0,
           Cat("is no cast of the source: relerr ", Figure(done.sums().distance().relerr), "; ",
               PlaceText(pair.subject.dtype(), pair.subject.shape(), first)));
    });
  }

  void PlanQuantised(const Counterpart& pair, Jobs& jobs) {
    const bool is_dequantised = DataOf(pair.subject).decoded_from.has_value();
    if (is_dequantised) RequireUncalibrated(pair.subject);
    const std::optional<RoundingRule> rule = RoundingRuleOf(pair, slack_);
    const auto judge = [this, pair, rule, is_dequantised](const RoundingTally& tally) {
      const std::optional<RoundingBreach> breach = BreachOf(*rule, tally);
      if (is_dequantised) signs_.AddDequantised(tally, !breach);
      if (!breach) return;
      has_other_weights_ = has_other_weights_ || breach->suggests_other_weights;
      Fail(pair, breach->share, "has " + breach->text);
    };
    if (rule && PlanRoundingTally(pair.subject, pair.source, rule->margin, jobs, judge)) {
      ++quantised_;
    } else {
      ++untold_;
      ++untold_by_encoding_[pair.subject.encoding()];
    }
  }

  // Once for each file and encoding, since it reads the configuration.
  void RequireUncalibrated(const Tensor& weight) {
    const std::optional<Origin>& origin = DataOf(weight).origin;
    if (!asked_.emplace(origin ? origin->artifact : nullptr, weight.encoding()).second) return;
    if (const std::optional<Calibration> stated = StatedCalibration(weight)) {
      RefuseToTell(
          Cat(stated->evidence, ", a method that changes the weights before it rounds them"));
    }
  }

  void Fail(const Counterpart& pair, double severity, const std::string& text) {
    findings_.push_back({pair.name, Cat(EncodedTypeText(pair.subject), ' ', text), severity});
  }

  std::string UntoldEncodingsText() const {
    std::vector<std::string> parts;
    for (const auto& [encoding, count] : untold_by_encoding_) {
      parts.push_back(Cat(Escape(encoding), " (", Count(count), ")"));
    }
    return Join(parts, ", ");
  }

  std::string UntoldLine() const {
    if (untold_ == 0) return "";
    return Line(Cat(Count(untold_, "tensor"), " could not be told: ", UntoldEncodingsText()));
  }

  Verdict Failure() const {
    const PairedNames& names = pairing_->names();
    const std::size_t unnamed = names.missing.size() + names.unexpected.size();
    const std::size_t total = quantised_ + plain_ + untold_ + pairing_->unpaired();
    const std::string cause = has_other_weights_
                                  ? Line(
                                        "likely cause: other weights were quantised, such as the "
                                        "source's base or fine-tune")
                                  : "";
    return Violated([headline = FailureHeadline(findings_.size() + unnamed, total), names,
                     findings = findings_, ending = cause + UntoldLine()](Voice voice) {
      return Cat(Where(voice), headline, ListMissingAndUnexpected(names, voice),
                 ListFindings(findings, {.max_lines = 16}), ending);
    });
  }

  std::shared_ptr<Pairing> pairing_;
  double slack_;
  std::vector<Finding> findings_;
  bool has_other_weights_ = false;
  std::int64_t plain_ = 0;
  std::int64_t quantised_ = 0;  // Those that can be told.
  std::int64_t untold_ = 0;
  std::map<std::string, std::int64_t> untold_by_encoding_;
  std::set<std::pair<std::shared_ptr<const Artifact>, std::string>> asked_;
  CalibrationSigns signs_;
};

}  // namespace

Check RoundingCheck(const Checkpoint& source, double slack, std::vector<std::string> ignore) {
  Check check = FidelityWords("IsRoundedFrom", "rounded from", source, slack, ignore);
  check.start = Starting<RoundingInspection>(source, slack, std::move(ignore));
  return check;
}

}  // namespace ckptest::detail

#include "checks/fidelity/faithful/check.h"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "checks/fidelity/faithful/causes.h"
#include "checks/fidelity/faithful/compensation.h"
#include "checks/fidelity/faithful/folds.h"
#include "checks/fidelity/wording.h"
#include "tensor/data.h"
#include "tensor/left_out.h"
#include "text/errors.h"

namespace ckptest::detail {
namespace {

// A model whose first failing layers have no folds fails, whatever the others have.
constexpr int kLayersToTryForFolds = 3;

using Concluded = std::function<void(std::shared_ptr<const FaithfulReport>)>;

class FaithfulInspection final : public Inspection {
 public:
  FaithfulInspection(const Checkpoint& subject, const Checkpoint& source, double slack,
                     const std::vector<std::string>& ignore, Concluded concluded)
      : subject_(subject), source_(source), concluded_(std::move(concluded)) {
    RequireTensors(subject, "IsFaithfulTo");
    RequireUnrotated(subject, source);
    report_->slack = slack;
    report_->left_out_of_source = LeftOutText(source);
    report_->settings = CompareSettings(subject, source, ignore);
    try {
      report_->pairing = pairing_ = Pairing::Of(subject, source, ignore);
    } catch (const IoError&) {
      throw;
    } catch (const ArtifactError& error) {
      // A wrong head count may not even fit the tensors. The verdict is settled all the same.
      if (report_->settings.differences.empty()) throw;
      report_->why_unpaired = CauseOf(error, Voice::kCpp);
    }
  }

  void Plan(const PassEntry& entry, Jobs& jobs) override {
    if (!pairing_) return;
    report_->sample = jobs.sample;
    std::size_t place = 0;
    for (const Counterpart& pair : pairing_->At(entry)) {
      const std::size_t index = report_->tensors.size();
      report_->tensors.push_back(
          {pair.name, pair.subject.encoding(), pair.subject.size(), entry.index(), place++});
      if (pair.subject.size() == 0) continue;
      PlanAssessment(pair, {report_->slack}, jobs, [this, index](Assessment assessment) {
        report_->tensors[index].assessment = std::move(assessment);
      });
    }
  }

  Verdict Conclude() override {
    SeekFolds();
    AllowForCompensation(*report_);
    const bool holds = report_->failures() == 0 && report_->settings.differences.empty();
    if (holds && std::ranges::none_of(report_->tensors, std::identity(), &ReportedTensor::size)) {
      throw UsageError("IsFaithfulTo has nothing to check: every tensor is empty or ignored");
    }
    if (concluded_) concluded_(report_);
    return {holds, [holds, report = report_](Voice voice) {
              return Where(voice) +
                     (holds ? FaithfulPassText(*report) : FaithfulFailureText(*report, voice));
            }};
  }

 private:
  void SeekFolds() {
    std::map<std::string_view, std::vector<ReportedTensor*>> layers;
    for (ReportedTensor& tensor : report_->tensors)
      layers[LayerOfName(tensor.name)].push_back(&tensor);
    layers.erase("");
    int tried = 0;
    std::optional<FoldRules> rules;
    for (const auto& [prefix, tensors] : layers) {
      const auto fails = [](const ReportedTensor* tensor) { return !tensor->assessment.holds(); };
      if (std::ranges::none_of(tensors, fails)) continue;
      if (report_->folds == 0 && ++tried > kLayersToTryForFolds) return;
      if (!rules) rules = FoldRulesOf(subject_, source_);
      std::vector<AssessedPair> layer;
      std::vector<Counterpart> pairs;
      const ReportedTensor* previous = nullptr;
      for (const ReportedTensor* tensor : tensors) {
        if (!previous || previous->entry != tensor->entry)
          pairs = pairing_->CounterpartsAt(tensor->entry);
        previous = tensor;
        layer.push_back({pairs.at(tensor->place), tensor->assessment});
      }
      const int folds = SeeThroughFolds(layer, *rules, report_->slack, report_->sample);
      report_->folds += folds;
      for (std::size_t i = 0; folds > 0 && i < layer.size(); ++i) {
        tensors[i]->assessment = std::move(layer[i].assessment);
        if (fails(tensors[i])) tensors[i]->rescaled_source = layer[i].pair.source;
      }
    }
  }

  Checkpoint subject_;
  Checkpoint source_;
  Concluded concluded_;
  std::shared_ptr<Pairing> pairing_;
  std::shared_ptr<FaithfulReport> report_ = std::make_shared<FaithfulReport>();
};

}  // namespace

Check FaithfulCheck(const Checkpoint& source, double slack, std::vector<std::string> ignore,
                    Concluded concluded) {
  Check check = FidelityWords("IsFaithfulTo", "faithful to", source, slack, ignore);
  check.start =
      Starting<FaithfulInspection>(source, slack, std::move(ignore), std::move(concluded));
  return check;
}

}  // namespace ckptest::detail

#include "checks/scales/check.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "checks/scales/scale_check.h"
#include "dtypes/type_text.h"
#include "tensor/data.h"
#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// "3 of 512 non-finite, 1 above 0.5"
std::string FaultCountsText(const FieldFaults& field, const ScaleBounds& bounds) {
  std::vector<std::string> parts;
  const auto add = [&](std::int64_t count, const std::string& fault) {
    if (count == 0) return;
    const std::string total = parts.empty() ? Cat(" of ", Count(field.checked)) : "";
    parts.push_back(Cat(Count(count), total, " ", fault));
  };
  add(field.nonfinite, "non-finite");
  add(field.too_large, "above " + Exact(bounds.max_abs));
  add(field.too_small, "below " + Exact(bounds.min_abs));
  return Join(parts, ", ");
}

// ", in experts 2, 5"
std::string FaultyExpertsText(const ExpertSet& experts) {
  if (experts.count == 0) return "";
  std::vector<std::string> numbers;
  numbers.reserve(experts.listed.size());
  for (const std::int64_t expert : experts.listed) numbers.push_back(Cat(expert));
  const std::int64_t unlisted = experts.count - std::ssize(experts.listed);
  return Cat(experts.count == 1 ? ", in expert " : ", in experts ", Join(numbers, ", "),
             unlisted > 0 ? Cat(" and ", Count(unlisted), " more") : "");
}

// "first NaN at row 17 [2,17,0]"
std::string FirstFaultText(const FieldFaults& field, const ScaleFaults& faults) {
  const double scale = field.first_scale;
  const ScaleBounds& bounds = faults.bounds();
  const double broken = std::abs(scale) > bounds.max_abs ? bounds.max_abs : bounds.min_abs;
  std::string text = "first ";
  text += std::isfinite(scale) ? FigureBeside(scale, std::copysign(broken, scale)) : Figure(scale);

  const Shape& shape = faults.shape();
  if (shape.empty()) return text;
  text += " at ";
  if (shape.size() >= 2) {
    text += Cat("row ", field.first_position / shape.back() % shape[shape.size() - 2], " ");
  }
  return text + PositionText(faults.dtype(), shape, field.first_position);
}

// "field d: 3 of 512 non-finite; first NaN at row 17 [17,0]"
std::string FieldsText(const ScaleFaults& faults) {
  std::vector<std::string> parts;
  for (const FieldFaults& field : faults.fields()) {
    if (field.count() == 0) continue;
    parts.push_back(Cat(field.name.empty() ? "scales" : Cat("field ", field.name), ": ",
                        FaultCountsText(field, faults.bounds()), FaultyExpertsText(field.experts),
                        "; ", FirstFaultText(field, faults)));
  }
  return Join(parts, "; ");
}

std::string FaultyScalesText(const FaultyScales& faulty) {
  return Cat(faulty.behind_view ? "a view of " : "", ScaleFaultsText(faulty.faults));
}

std::string ListFaultyScales(const ScaleFindings& check) {
  std::vector<Finding> findings;
  findings.reserve(check.faulty.size());
  for (const FaultyScales& faulty : check.faulty) {
    const auto count = static_cast<double>(faulty.faults.count());
    const bool nonfinite = std::ranges::any_of(
        faulty.faults.fields(), [](const FieldFaults& field) { return field.nonfinite > 0; });
    // Any non-finite scale outranks any number of finite ones.
    findings.push_back({faulty.name, FaultyScalesText(faulty), nonfinite ? count : -1 / count});
  }
  const auto summarise = [&](std::span<const std::size_t> members) {
    std::int64_t count = 0;
    for (const std::size_t member : members) count += check.faulty[member].faults.count();
    return Count(count, "bad scale");
  };
  return Cat(Count(std::ssize(check.faulty)), " of ",
             Count(static_cast<std::int64_t>(check.tensors), "tensor"), " with scales ",
             check.faulty.size() == 1 ? "fails" : "fail",
             ListFindings(findings, {.summarise = summarise}));
}

// An infinite bound still admits no infinite scale.
ScaleBounds FiniteBounds(const ScaleBounds& bounds) {
  return {bounds.min_abs, std::min(bounds.max_abs, ScaleBounds().max_abs)};
}

void RequireScales(const ScaleFindings& found, std::string_view subject) {
  if (found.scales > 0 || !found.faulty.empty()) return;
  throw UsageError(Cat(subject, " has no scales to check: it holds no ggml blocks, and no scale ",
                       "tensor of a known convention (such as weight_scale, or scales beside ",
                       "qweight). For plain values, use AllFinite()"));
}

class ScalesInspection final : public Inspection {
 public:
  ScalesInspection(const Checkpoint& checkpoint, const ScaleBounds& bounds)
      : checker_(checkpoint, FiniteBounds(bounds)) {}

  void Plan(const PassEntry& entry, Jobs& jobs) override { checker_.Plan(entry, jobs); }

  Verdict Conclude() override {
    ScaleFindings found = checker_.Take();
    RequireScales(found, "the checkpoint");
    if (found.faulty.empty()) {
      return Holds(Which(Cat("has ", Count(found.scales, "sound scale"), " in ",
                             Count(static_cast<std::int64_t>(found.tensors), "tensor"))));
    }
    return {false, [found = std::move(found)](Voice voice) {
              return Where(voice) + ListFaultyScales(found);
            }};
  }

 private:
  ScaleChecker checker_;
};

}  // namespace

std::string ScaleFaultsText(const ScaleFaults& faults) {
  return Cat(TypeText(faults.dtype(), faults.shape()), " ", FieldsText(faults));
}

Check ScalesFiniteCheck() {
  return {"ScalesFinite", "has only finite scales", "has a non-finite scale",
          Starting<ScalesInspection>(ScaleBounds())};
}

Check ScalesWithinCheck(const ScaleBounds& bounds) {
  const std::string range = Exact(bounds.min_abs) + " to " + Exact(bounds.max_abs);
  if (!(bounds.min_abs >= 0 && bounds.min_abs <= bounds.max_abs)) {
    throw UsageError("ScalesWithin takes magnitudes, the smaller first, and was given " + range);
  }
  return {"ScalesWithin", "has only scales that are zero or of magnitude " + range,
          "has a scale that is neither zero nor of magnitude " + range,
          Starting<ScalesInspection>(bounds)};
}

Verdict JudgeScales(const Tensor& tensor, const ScaleBounds& bounds) {
  const Checkpoint alone = AloneInCheckpoint(tensor);
  ScaleChecker checker(alone, FiniteBounds(bounds));
  ScanCheckpoint(alone, [&](const PassEntry& entry, Jobs& jobs) { checker.Plan(entry, jobs); });
  const ScaleFindings check = checker.Take();
  RequireScales(check, "the tensor " + TypeText(tensor.dtype(), tensor.shape()));
  if (check.faulty.empty()) return Holds("which has " + Count(check.scales, "sound scale"));
  const FaultyScales& faulty = check.faulty.front();
  return Violated(faulty.behind_view ? FaultyScalesText(faulty)
                                     : "with " + FieldsText(faulty.faults));
}

}  // namespace ckptest::detail

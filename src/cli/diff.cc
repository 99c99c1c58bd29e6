#include "cli/diff.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "checks/comparison/check.h"
#include "checks/comparison/pair_text.h"
#include "cli/contents.h"
#include "cli/diff_html.h"
#include "cli/diff_text.h"
#include "cli/diff_tsv.h"
#include "cli/inputs.h"
#include "cli/json_output.h"
#include "cli/name_advice.h"
#include "cli/outputs.h"
#include "cli/progress.h"
#include "cli/wording.h"
#include "dtypes/type_text.h"
#include "io/atomic_write.h"
#include "measure/bounds.h"
#include "text/errors.h"
#include "text/findings.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

constexpr std::size_t kWorstShown = 30;
constexpr std::size_t kMisshapenShown = 10;  // If the others need the rest of the room.

bool HasBound(const Tolerance& tolerance) {
  return tolerance.relerr || tolerance.cos || tolerance.max_abs;
}

std::vector<ComparedTensor> CompareOnce(const Diff& diff, const ToleranceFor& tolerance_for) {
  const auto bytes_shared = [](const Checkpoint& side, const Checkpoint& other) {
    return BytesOfOnePass(KeepIf(side, [&](auto& entry) { return other.contains(entry.name); }));
  };
  const Progress progress("comparing", bytes_shared(diff.actual, diff.reference) +
                                           bytes_shared(diff.reference, diff.actual));
  return CompareTensors(diff.actual, diff.reference, {.tolerance_for = tolerance_for});
}

bool FailsDemand(const ComparedTensor& tensor, Demand demand) {
  if (demand == Demand::kIdentical) return tensor.relation != Relation::kIdentical;
  return !tensor.comparable() || ExceedsTolerance(tensor);
}

// The highest comes first.
std::tuple<bool, Relation, double> RankOfRow(const DiffRow& row) {
  const ComparedTensor& tensor = row.tensor;
  if (!tensor.comparable()) return {true, tensor.relation, 0};
  const Distance distance =
      (tensor.spans.count > 0 ? tensor.spans.worst_sums : tensor.sums).distance();
  return {row.fails, tensor.relation,
          HasBound(tensor.tolerance) ? Excess(distance, tensor.tolerance) : distance.relerr};
}

std::vector<std::size_t> ChooseWorst(const std::vector<DiffRow>& rows) {
  std::vector<std::size_t> misshapen;
  std::vector<std::size_t> differing;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const ComparedTensor& tensor = rows[i].tensor;
    if (tensor.relation == Relation::kShapeMismatch) misshapen.push_back(i);
    if (tensor.comparable() && (rows[i].fails || tensor.relation != Relation::kIdentical)) {
      differing.push_back(i);
    }
  }
  const std::size_t room = kWorstShown - std::min(differing.size(), kWorstShown - kMisshapenShown);
  std::vector<std::size_t> worst = std::move(misshapen);
  worst.resize(std::min(worst.size(), room));
  worst.insert(worst.end(), differing.begin(), differing.end());
  worst.resize(std::min(worst.size(), kWorstShown));
  return worst;
}

void FindCauses(Diff& diff) {
  const Progress progress("looking for causes");
  for (const std::size_t index : diff.worst) {
    DiffRow& row = diff.rows[index];
    const ComparedTensor& tensor = row.tensor;
    if (!row.fails || tensor.relation < Relation::kChanged) continue;
    row.cause = CauseText({diff.actual.at(tensor.name), diff.reference.at(tensor.name),
                           tensor.comparable() ? std::optional(tensor.sums) : std::nullopt,
                           diff.actual, diff.reference, tensor.name});
  }
}

Diff MakeDiff(const Checkpoint& reference, const Checkpoint& actual, const Tolerance& tolerance) {
  const Demand demand = HasBound(tolerance) ? Demand::kNear : Demand::kIdentical;
  Diff diff = {reference, actual};
  std::vector<ComparedTensor> tensors =
      CompareOnce(diff, demand == Demand::kNear ? ForEveryTensor(tolerance) : ToleranceFor());

  PairSums pooled;
  std::size_t failing = 0;
  for (const ComparedTensor& tensor : tensors) {
    diff.rows.push_back({tensor, FailsDemand(tensor, demand)});
    failing += diff.rows.back().fails ? 1 : 0;
    if (tensor.comparable()) pooled.Merge(tensor.sums);
  }
  diff.pooled = pooled.distance();
  std::stable_sort(diff.rows.begin(), diff.rows.end(),
                   [](const auto& a, const auto& b) { return RankOfRow(a) > RankOfRow(b); });
  diff.worst = ChooseWorst(diff.rows);

  const Verdict verdict = JudgeCompared(demand, actual, reference, std::move(tensors));
  diff.outcome = verdict.holds ? Outcome::kHolds : Outcome::kViolated;
  diff.verdict =
      verdict.holds ? verdict.explain(Voice::kCommand) : FailureHeadline(failing, diff.rows.size());
  // The furthest tensor, which a pass goes on to name, heads the table anyway.
  diff.verdict = diff.verdict.substr(0, diff.verdict.find(';'));
  diff.demand = demand == Demand::kNear ? ToleranceText(tolerance)
                                        : "with no bound, only identical ones pass";
  FindCauses(diff);
  return diff;
}

}  // namespace

std::int64_t Diff::Count(Relation relation) const {
  return std::count_if(rows.begin(), rows.end(),
                       [&](const DiffRow& row) { return row.tensor.relation == relation; });
}

std::string_view RelationWord(Relation relation) {
  return relation == Relation::kCastEqual ? "cast-only" : Name(relation);
}

std::string TypesText(const ComparedTensor& tensor) {
  std::string actual = TypeText(tensor.actual.dtype, tensor.actual.shape);
  std::string reference = TypeText(tensor.reference.dtype, tensor.reference.shape);
  if (tensor.relation == Relation::kMissing) return reference;
  if (tensor.relation == Relation::kUnexpected || actual == reference) return actual;
  return Cat(tensor.comparable() ? Name(tensor.reference.dtype) : reference, " -> ", actual);
}

std::string CosText(double cos) {
  return std::isnan(cos) ? Figure(cos) : Decimal(cos, std::chars_format::fixed, 6);
}

Reply RunDiff(const Settings& settings, const DiffOptions& options) {
  if (HasBound(options.tolerance)) Validate(options.tolerance);
  const Inputs whole = OpenWhole({options.reference, options.actual}, settings.limits);
  const std::vector<Checkpoint> inputs = Selected(whole, settings.selection).checkpoints;
  RequireSafeOutputs({{"--report", options.report}, {"--html", options.html}}, FilesOf(inputs));
  Diff diff;
  try {
    diff = MakeDiff(inputs[0], inputs[1], options.tolerance);
  } catch (const UsageError& error) {
    throw UsageError(MessageOf(error, Voice::kCommand) + FlagAdvice(whole, settings.selection));
  }
  if (diff.Count(Relation::kMissing) > 0) diff.advice = FlagAdvice(whole, settings.selection);
  if (options.report) WriteAtomically(*options.report, DiffTsv(diff));
  if (options.html) WriteAtomically(*options.html, DiffHtml(diff));
  return {diff.outcome, settings.json ? DiffJson(diff) : DiffText(diff)};
}

}  // namespace ckptest::detail::cli

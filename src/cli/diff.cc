#include "cli/diff.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <tuple>
#include <utility>

#include "checks/comparison/check.h"
#include "checks/comparison/failure_text.h"
#include "checks/comparison/pair_text.h"
#include "checks/fidelity/settings.h"
#include "checks/trace/check.h"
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
#include "models/schemes/packed_data.h"
#include "text/errors.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

constexpr std::size_t kWorstShown = 30;
constexpr std::size_t kMisshapenShown = 10;  // If the others need the rest of the room.

bool HasBound(const Tolerance& tolerance) {
  return tolerance.relerr || tolerance.cos || tolerance.max_abs;
}

ComparisonInspection CompareOnce(const Checkpoint& reference, const Checkpoint& actual,
                                 const DiffOptions& options) {
  const auto bytes_shared = [](const Checkpoint& side, const Checkpoint& other) {
    return BytesOfOnePass(side,
                          [&](const CheckpointEntry& entry) { return other.contains(entry.name); });
  };
  const Progress progress("comparing",
                          bytes_shared(actual, reference) + bytes_shared(reference, actual));
  const bool is_near = HasBound(options.tolerance);
  const ToleranceFor tolerance_for = is_near ? ForEveryTensor(options.tolerance) : ToleranceFor();
  ComparisonInspection inspection(actual, is_near ? Demand::kNear : Demand::kIdentical, reference,
                                  options.in_order ? ForActivations(tolerance_for) : tolerance_for,
                                  Figures::kAll);
  Judge(inspection, actual);
  return inspection;
}

std::vector<DiffRow> RowsWorstFirst(const JudgedComparison& judged) {
  std::vector<DiffRow> rows;
  rows.reserve(judged.tensors.size());
  for (std::size_t i = 0; i < judged.tensors.size(); ++i) {
    const ComparedTensor& tensor = judged.tensors[i];
    rows.push_back({&tensor, judged.fails[i], tensor.comparable() ? judged.SeverityOf(tensor) : 0});
  }
  std::ranges::stable_sort(rows, std::greater(), [](const DiffRow& row) {
    return std::tuple(row.fails, row.tensor->relation, row.severity);
  });
  return rows;
}

std::vector<std::size_t> ChooseWorst(const std::vector<DiffRow>& rows) {
  std::vector<std::size_t> misshapen;
  std::vector<std::size_t> differing;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const ComparedTensor& tensor = *rows[i].tensor;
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

void ExplainWorst(const JudgedComparison& judged, Diff& diff) {
  const Progress progress("looking for causes");
  bool advised = false;
  for (const std::size_t index : diff.worst) {
    DiffRow& row = diff.rows[index];
    if (!row.fails) continue;
    DiffRow::Notes notes;
    if (row.tensor->relation >= Relation::kChanged && !row.tensor->is_packed())
      notes.cause = CauseText(SuspectOf(judged, *row.tensor));
    if (!advised) notes.advice = ToleranceAdvice(*row.tensor, Voice::kCommand);
    advised = advised || !notes.advice.empty();
    row.notes = std::make_shared<const DiffRow::Notes>(std::move(notes));
  }
}

std::vector<std::string> SettingNotes(const Checkpoint& reference, const Checkpoint& actual) {
  std::vector<std::string> notes;
  try {
    for (auto& one : CompareSettings(actual, reference, {}, "the reference").differences) {
      notes.push_back(std::move(one.text));
    }
  } catch (const Error& error) {  // An IoError too: the verdict does not rest on these files.
    notes.push_back("not compared: " + MessageOf(error, Voice::kCommand));
  }
  return notes;
}

Diff MakeDiff(const Checkpoint& reference, const Checkpoint& actual, const DiffOptions& options) {
  const Tolerance& tolerance = options.tolerance;
  const ComparisonInspection inspection = CompareOnce(reference, actual, options);
  const auto judged = options.in_order ? WithoutMasks(inspection.judged()) : inspection.judged();
  Diff diff = {reference, actual, judged};
  diff.outcome = judged->failing == 0 ? Outcome::kHolds : Outcome::kViolated;
  diff.has_bounds = HasBound(tolerance);
  diff.verdict = judged->Headline();
  diff.demand =
      HasBound(tolerance) ? ToleranceText(tolerance) : "with no bound, only identical ones pass";
  diff.extras = inspection.ExtrasText();
  if (judged->failing > 0) diff.advice = OneSidedSchemeLine(actual, reference, Voice::kCommand);
  diff.rows = RowsWorstFirst(*judged);
  diff.pooled = PooledSums(judged->tensors).distance();
  if (options.in_order) {
    diff.verdict = diff.divergence.emplace(*judged).Headline();
    diff.divergence_lines = diff.divergence->Lines(Voice::kCommand);
    return diff;
  }
  diff.worst = ChooseWorst(diff.rows);
  ExplainWorst(*judged, diff);
  return diff;
}

}  // namespace

std::int64_t Diff::Count(Relation relation) const {
  return std::count_if(rows.begin(), rows.end(),
                       [&](const DiffRow& row) { return row.tensor->relation == relation; });
}

std::string TypesText(const ComparedTensor& tensor) {
  std::string actual = TypeText(tensor.actual().dtype, tensor.actual().shape);
  std::string reference = TypeText(tensor.reference().dtype, tensor.reference().shape);
  if (tensor.relation == Relation::kMissing) return reference;
  if (tensor.relation == Relation::kUnexpected || actual == reference) return actual;
  return Cat(tensor.comparable() ? Name(tensor.reference().dtype) : reference, " -> ", actual);
}

std::string CosText(double cos) {
  return std::isnan(cos) ? Figure(cos) : Decimal(cos, std::chars_format::fixed, 6);
}

Reply RunDiff(const Settings& settings, const DiffOptions& options) {
  if (HasBound(options.tolerance)) {
    Validate(options.tolerance);
  } else if (options.tolerance.over) {
    throw UsageError("--over needs a bound: --relerr, --cos or --max-abs");
  }
  const Inputs whole = OpenWhole({options.reference, options.actual}, settings.limits);
  const std::vector<Checkpoint> inputs = Selected(whole, settings.selection).checkpoints;
  RequireSafeOutputs({{"--report", options.report}, {"--html", options.html}}, FilesOf(inputs));
  Diff diff = [&] {
    try {
      return MakeDiff(inputs[0], inputs[1], options);
    } catch (const UsageError& error) {
      throw UsageError(MessageOf(error, Voice::kCommand) + FlagAdvice(whole, settings.selection));
    }
  }();
  if (diff.Count(Relation::kMissing) > 0) diff.advice += FlagAdvice(whole, settings.selection);
  diff.settings = SettingNotes(whole.checkpoints[0], whole.checkpoints[1]);
  if (options.report) WriteAtomically(*options.report, DiffTsv(diff));
  if (options.html) WriteAtomically(*options.html, DiffHtml(diff));
  return {diff.outcome, settings.json ? DiffJson(diff) : DiffText(diff)};
}

}  // namespace ckptest::detail::cli

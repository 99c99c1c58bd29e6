#include "cli/diff_text.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "checks/comparison/check.h"
#include "checks/comparison/pair_text.h"
#include "cli/terminal.h"
#include "cli/wording.h"
#include "text/findings.h"
#include "text/first_lines.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

std::string RelationCountsText(const Diff& diff) {
  std::vector<std::string> parts;
  for (const Relation relation : kAllRelations) {
    const std::int64_t count = diff.Count(relation);
    parts.push_back(
        Paint(count > 0 ? Ink::kBold : Ink::kDim, Cat(Count(count), ' ', Name(relation))));
  }
  return Join(parts, ", ");
}

std::string DiffHeadText(const Diff& diff) {
  const auto line = [](std::string_view label, const std::string& text) {
    return Cat(Paint(Ink::kDim, label), "  ", text, '\n');
  };
  std::string text = Cat(line("reference", CheckpointText(diff.reference)),
                         line("actual   ", CheckpointText(diff.actual)),
                         line("tensors  ", RelationCountsText(diff)));
  if (diff.HasOverallError()) text += line("overall  ", DistanceText(diff.pooled));
  return text;
}

std::string OneSidedNamesText(const Diff& diff) {
  if (diff.Count(Relation::kMissing) + diff.Count(Relation::kUnexpected) == 0) {
    return diff.advice.empty() ? "" : diff.advice + '\n';
  }
  return Cat('\n', Paint(Ink::kBold, "On one side only"),
             ListMissingAndUnexpected(diff.judged->Names(), Voice::kCommand, 0), diff.advice, '\n');
}

std::string SettingNotesText(const Diff& diff) {
  constexpr std::size_t kMostNotes = 10;
  if (diff.settings.empty()) return "";
  return Cat('\n', Paint(Ink::kBold, "Settings (no part of the verdict)"),
             FirstLines(diff.settings, kMostNotes), '\n');
}

void AddDiffRow(const DiffRow& row, bool mark_failures, Table& table) {
  const ComparedTensor& tensor = *row.tensor;
  const Distance distance = tensor.sums.distance();
  const auto figure = [&](std::string text) {
    return tensor.comparable() && !tensor.is_packed() ? Table::Cell{std::move(text)}
                                                      : Table::Cell{"-", Ink::kDim};
  };
  const bool is_changed = tensor.relation == Relation::kChanged;
  table.AddRow(
      {{mark_failures && row.fails ? "FAIL" : "", Ink::kRed},
       figure(Figure(distance.relerr)),
       figure(CosText(distance.cos)),
       figure(Figure(distance.max_abs)),
       {TypesText(tensor), Ink::kCyan},
       {NameText(tensor.name) + (is_changed ? "" : Cat("  (", Name(tensor.relation), ")"))}});
  if (row.NeedsMoreThanFigures()) table.AddNote(DifferenceText(tensor));
  if (!row.cause().empty()) table.AddNote(Paint(Ink::kYellow, row.cause()));
  if (!row.advice().empty()) table.AddNote(row.advice());
}

std::string WorstTensorsText(const Diff& diff) {
  if (diff.divergence)
    return Cat('\n', Paint(Ink::kBold, "In the reference's order"), diff.divergence_lines, '\n');
  if (diff.worst.empty()) return "";
  constexpr auto kRight = Table::Align::kRight;
  Table table({{}, {"relerr", kRight}, {"cos", kRight}, {"max_abs", kRight}, {"type"}, {"name"}});
  const bool all_fail = std::all_of(diff.worst.begin(), diff.worst.end(),
                                    [&](std::size_t index) { return diff.rows[index].fails; });
  for (const std::size_t index : diff.worst) AddDiffRow(diff.rows[index], !all_fail, table);

  const std::int64_t differing = diff.Count(Relation::kCastEqual) + diff.Count(Relation::kChanged) +
                                 diff.Count(Relation::kShapeMismatch);
  const std::string title = differing > std::ssize(diff.worst)
                                ? Cat("The worst ", diff.worst.size(), " of ", Count(differing))
                                : "Worst first";
  return Cat('\n', Paint(Ink::kBold, title), '\n', table.Text());
}

}  // namespace

std::string DiffText(const Diff& diff) {
  return Cat(DiffHeadText(diff), OneSidedNamesText(diff), WorstTensorsText(diff),
             SettingNotesText(diff), '\n',
             VerdictLine(diff.outcome, Cat(diff.verdict, " (", diff.demand, ")", diff.extras)));
}

}  // namespace ckptest::detail::cli

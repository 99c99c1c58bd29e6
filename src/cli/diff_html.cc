#include "cli/diff_html.h"

#include <vector>

#include "checks/comparison/check.h"
#include "checks/comparison/pair_text.h"
#include "cli/heat_map.h"
#include "cli/markup.h"
#include "cli/page.h"
#include "cli/wording.h"
#include "dtypes/type_text.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

std::string RelationCountsHtml(const Diff& diff) {
  std::vector<std::string> counts;
  for (const Relation relation : kAllRelations) {
    const std::int64_t count = diff.Count(relation);
    const std::string text = Cat(Count(count), ' ', Name(relation));
    counts.push_back(count > 0 ? Cat("<b>", text, "</b>")
                               : Cat("<span class=\"none\">", text, "</span>"));
  }
  return Join(counts, ", ");
}

std::string NoteOf(const DiffRow& row) {
  const ComparedTensor& tensor = *row.tensor;
  if (row.NeedsMoreThanFigures()) {
    return Cat(DifferenceText(tensor), row.advice().empty() ? "" : "; ", row.advice());
  }
  if (tensor.relation != Relation::kChanged || !(tensor.sums.max_abs > 0)) return "";
  return "most " + PlaceText(tensor.actual().dtype, tensor.actual().shape, tensor.sums.worst);
}

PageRow PageRowOf(const DiffRow& row) {
  const ComparedTensor& tensor = *row.tensor;
  PageRow shown = {.name = tensor.name,
                   .result = std::string(Name(tensor.relation)),
                   .fails = row.fails,
                   .excess = row.severity,
                   .type = TypesText(tensor),
                   .cause = row.cause(),
                   .note = NoteOf(row)};
  if (!tensor.comparable()) return shown;
  const Distance distance = tensor.sums.distance();
  shown.relerr = distance.relerr;
  shown.figures = {{distance.relerr, Figure(distance.relerr)},
                   {distance.cos, CosText(distance.cos)},
                   {distance.max_abs, Figure(distance.max_abs)}};
  return shown;
}

}  // namespace

std::string DiffHtml(const Diff& diff) {
  PageSection section = {diff.outcome, diff.verdict, diff.demand};
  section.facts = {{"Reference", Markup(CheckpointText(diff.reference))},
                   {"Actual", Markup(CheckpointText(diff.actual))},
                   {"Tensors", RelationCountsHtml(diff)}};
  if (diff.HasOverallError()) {
    section.facts.emplace_back("Overall", Markup(DistanceText(diff.pooled)));
  }
  if (diff.divergence)
    section.facts.emplace_back("In order",
                               Cat("<pre>", MarkupLines(diff.divergence_lines), "</pre>"));
  section.has_bounds = diff.has_bounds;
  section.columns = {"relerr", "cos", "max_abs"};
  RowChooser chooser;
  for (const DiffRow& row : diff.rows) {
    if (chooser.Shows(row.tensor->name, row.fails, row.tensor->comparable()))
      section.rows.push_back(PageRowOf(row));
  }
  section.left_out = chooser.left_out();
  return PageHtml(Cat(ReferenceText(diff.actual), " against ", ReferenceText(diff.reference)),
                  {section});
}

}  // namespace ckptest::detail::cli

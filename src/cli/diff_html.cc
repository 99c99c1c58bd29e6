#include "cli/diff_html.h"

#include <cmath>
#include <vector>

#include "checks/comparison/check.h"
#include "checks/comparison/pair_text.h"
#include "cli/heat_map.h"
#include "cli/html_assets.h"
#include "cli/markup.h"
#include "cli/wording.h"
#include "dtypes/type_text.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

std::string PageHead(const Diff& diff) {
  return Cat(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>)",
             Markup(ReferenceText(diff.actual)), " against ", Markup(ReferenceText(diff.reference)),
             "</title>\n<style>", kPageStyle, "</style>\n");
}

std::string PageHeadline(const Diff& diff) {
  const std::string_view word = OutcomeWord(diff.outcome);
  return Cat("<h1><span class=\"", word, "\">", word, "</span> ", Markup(diff.verdict), " <small>",
             Markup(diff.demand), "</small></h1>\n");
}

std::string PageSummary(const Diff& diff) {
  std::vector<std::string> counts;
  for (const Relation relation : kAllRelations) {
    const std::int64_t count = diff.Count(relation);
    const std::string text = Cat(Count(count), ' ', RelationWord(relation));
    counts.push_back(count > 0 ? Cat("<b>", text, "</b>")
                               : Cat("<span class=\"none\">", text, "</span>"));
  }
  const auto item = [](std::string_view term, const std::string& html) {
    return Cat("<dt>", term, "</dt><dd>", html, "</dd>\n");
  };
  return Cat(
      "<dl>\n", item("Reference", Markup(CheckpointText(diff.reference))),
      item("Actual", Markup(CheckpointText(diff.actual))), item("Tensors", Join(counts, ", ")),
      diff.HasOverallError() ? item("Overall", Markup(DistanceText(diff.pooled))) : "", "</dl>\n");
}

// The script sorts by data-value, which JavaScript's Number() must be able to read.
std::string FigureCell(double value, const std::string& text) {
  return Cat("<td class=\"figure\" data-value=\"", std::isinf(value) ? "Infinity" : Exact(value),
             "\">", text, "</td>");
}

std::string FigureCells(const ComparedTensor& tensor) {
  if (!tensor.comparable()) return "<td></td><td></td><td></td>";
  const Distance distance = tensor.sums.distance();
  return Cat(FigureCell(distance.relerr, Figure(distance.relerr)),
             FigureCell(distance.cos, CosText(distance.cos)),
             FigureCell(distance.max_abs, Figure(distance.max_abs)));
}

std::string NoteCell(const DiffRow& row) {
  const ComparedTensor& tensor = row.tensor;
  std::string where;
  if (row.NeedsMoreThanFigures()) {
    where = Cat(DifferenceText(tensor), row.advice.empty() ? "" : "; ", row.advice);
  } else if (tensor.relation == Relation::kChanged && tensor.sums.max_abs > 0) {
    const ValuePair& worst = tensor.sums.worst;
    where = Cat("most at ", PositionText(tensor.actual.dtype, tensor.actual.shape, worst.position),
                ": ", ValuesText(worst.actual, worst.reference));
  }
  return Cat("<td class=\"note\">", row.cause.empty() ? "" : Cat("<b>", Markup(row.cause), "</b>"),
             Markup(where), "</td>");
}

std::string PageTable(const Diff& diff) {
  std::string html = R"(<h2>Every tensor</h2>
<input id="filter" type="search" placeholder="Filter by name" aria-label="Filter by name">
<table id="tensors">
<thead><tr><th><button>name</button></th><th><button>result</button></th>
<th class="figure"><button>relerr</button></th><th class="figure"><button>cos</button></th>
<th class="figure"><button>max_abs</button></th><th><button>type</button></th>
<th><button>notes</button></th></tr></thead>
<tbody>
)";
  for (std::size_t i = 0; i < diff.rows.size(); ++i) {
    const DiffRow& row = diff.rows[i];
    html += Cat("<tr id=\"t", i, "\"><td class=\"name\">", Markup(row.tensor.name), "</td>",
                row.fails ? "<td class=\"fails\">fails: " : "<td>",
                RelationWord(row.tensor.relation), "</td>", FigureCells(row.tensor), "<td>",
                Markup(TypesText(row.tensor)), "</td>", NoteCell(row), "</tr>\n");
  }
  return html + "</tbody>\n</table>\n";
}

}  // namespace

std::string DiffHtml(const Diff& diff) {
  return Cat(PageHead(diff), PageHeadline(diff), PageSummary(diff), HeatMapHtml(diff),
             PageTable(diff), "<script>", kPageScript, "</script>\n</html>\n");
}

}  // namespace ckptest::detail::cli

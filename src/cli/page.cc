#include "cli/page.h"

#include <cmath>

#include "cli/heat_map.h"
#include "cli/html_assets.h"
#include "cli/markup.h"
#include "cli/wording.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

constexpr std::string_view kPageHead = R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
)";

std::string SectionSummary(const PageSection& section) {
  std::string html = Cat("<h1>", OutcomeBadge(section.outcome), ' ', Markup(section.verdict),
                         " <small>", Markup(section.demand), "</small></h1>\n<dl>\n");
  for (const auto& [term, fact] : section.facts) {
    html += Cat("<dt>", Markup(term), "</dt><dd>", fact, "</dd>\n");
  }
  return html + "</dl>\n";
}

// The script sorts by data-value, which JavaScript's Number() must be able to read.
std::string FigureCell(const PageFigure& figure) {
  return Cat("<td class=\"figure\" data-value=\"",
             std::isinf(figure.value) ? "Infinity" : Exact(figure.value), "\">", figure.text,
             "</td>");
}

std::string TableTitle(const PageSection& section) {
  const LeftOut& left_out = section.left_out;
  if (left_out.rows == 0) return "Every tensor";
  return Cat("The worst ", Count(section.rows.size()), " of ",
             Count(section.rows.size() + left_out.rows),
             " tensors; failing but not listed: ", Count(left_out.failing),
             left_out.cells ? "; the map lacks some cells too" : "");
}

std::string SectionTable(const PageSection& section, std::size_t first_id) {
  std::string html =
      R"(<input type="search" placeholder="Filter by name" aria-label="Filter by name">
<table class="tensors">
<thead><tr><th><button>name</button></th><th><button>result</button></th>
)";
  for (const std::string& column : section.columns) {
    html += Cat("<th class=\"figure\"><button>", column, "</button></th>");
  }
  html += "<th><button>type</button></th><th><button>notes</button></th></tr></thead>\n<tbody>\n";
  for (std::size_t id = first_id; const PageRow& row : section.rows) {
    html += Cat("<tr id=\"t", id++, "\"><td class=\"name\">", Markup(row.name), "</td>",
                row.fails ? "<td class=\"fails\">fails: " : "<td>", row.result, "</td>");
    for (std::size_t i = 0; i < section.columns.size(); ++i) {
      html += row.figures.empty() ? "<td></td>" : FigureCell(row.figures[i]);
    }
    html += Cat("<td>", Markup(row.type), "</td><td class=\"note\">",
                row.cause.empty() ? "" : Cat("<b>", Markup(row.cause), "</b>"), Markup(row.note),
                "</td></tr>\n");
  }
  return html + "</tbody>\n</table>\n";
}

}  // namespace

std::string PageHtml(const std::string& title, const std::vector<PageSection>& sections) {
  std::string html =
      Cat(kPageHead, "<title>", Markup(title), "</title>\n<style>", kPageStyle, "</style>\n");
  std::size_t first_id = 0;
  for (const PageSection& section : sections) {
    html += "<section>\n" + SectionSummary(section);
    if (!section.rows.empty()) {
      // Open tables would push the other verdicts far down.
      html += Cat(HeatMapHtml(section, first_id), "<details", sections.size() == 1 ? " open" : "",
                  "><summary>", TableTitle(section), "</summary>\n",
                  SectionTable(section, first_id), "</details>\n");
    }
    html += "</section>\n";
    first_id += section.rows.size();
  }
  return Cat(html, "<script>", kPageScript, "</script>\n</html>\n");
}

}  // namespace ckptest::detail::cli

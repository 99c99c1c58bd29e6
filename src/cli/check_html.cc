#include "cli/check_html.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "cli/diff.h"
#include "cli/heat_map.h"
#include "cli/markup.h"
#include "cli/wording.h"
#include "text/text.h"
#include "text/urls.h"

namespace ckptest::detail::cli {
namespace {

constexpr int kCausesOnThePage = 30;

PageRow PageRowOf(const ReportedTensor& tensor) {
  const Assessment& found = tensor.assessment;
  const auto [relerr, bound] = found.deviation;
  const double excess = std::isnan(found.deviation.excess()) ? HUGE_VAL : found.deviation.excess();
  return {.name = tensor.name,
          .result = found.holds() ? "faithful" : "unfaithful",
          .fails = !found.holds(),
          .relerr = relerr,
          .excess = excess,
          .figures = {{relerr, Figure(relerr)},
                      {bound, Figure(bound)},
                      {excess, Figure(excess, 2)},
                      {found.cos, CosText(found.cos)}},
          .type = tensor.encoding,
          .note = found.offence};
}

PageSection SectionOf(const CheckRun& run) {
  PageSection section = {run.outcome(), WithoutSecrets(run.path), ""};
  for (const CheckResult& result : run.results) {
    section.facts.emplace_back(result.name, Cat("<pre>", OutcomeBadge(result.outcome), ' ',
                                                MarkupLines(result.message), "</pre>"));
  }
  for (const std::string& note : run.skipped) section.facts.emplace_back("Skipped", Markup(note));
  section.has_bounds = true;
  section.columns = {"relerr", "bound", "relerr / bound", "cos"};
  RowChooser chooser;
  for (const PageRow& row : run.rows) {
    if (chooser.Shows(row.name, row.fails, row.relerr.has_value())) section.rows.push_back(row);
  }
  section.left_out = chooser.left_out();
  return section;
}

}  // namespace

std::vector<PageRow> FaithfulRows(const FaithfulReport& report) {
  std::vector<PageRow> rows;
  if (!report.pairing) return rows;
  const PairedNames& names = report.pairing->names();
  for (const std::string& name : names.missing) rows.push_back({name, "missing", true});
  for (const std::string& name : names.unexpected) rows.push_back({name, "unexpected", true});
  for (const Finding& finding : report.pairing->misshapen()) {
    rows.push_back(
        {.name = finding.name, .result = "misshapen", .fails = true, .note = finding.text});
  }
  std::vector<std::pair<PageRow, const ReportedTensor*>> paired;
  for (const ReportedTensor& tensor : report.tensors)
    paired.emplace_back(PageRowOf(tensor), &tensor);
  std::ranges::stable_sort(paired, std::greater(), [](const auto& each) {
    return std::pair(each.first.fails, each.first.excess);
  });
  for (int sought = 0; auto& [row, tensor] : paired) {
    if (row.fails && ++sought <= kCausesOnThePage) row.cause = FaithfulCauseText(report, *tensor);
    rows.push_back(std::move(row));
  }
  return rows;
}

std::string CheckHtml(const std::vector<CheckRun>& runs, const Source& source) {
  std::vector<PageSection> sections;
  if (runs.size() > 1) {
    PageSection& all = sections.emplace_back(PageSection{WorstOutcome(runs), TallyText(runs), ""});
    for (const CheckRun& run : runs) {
      all.facts.emplace_back(WithoutSecrets(run.path), OutcomeBadge(run.outcome()));
    }
  }
  for (const CheckRun& run : runs) {
    sections.push_back(SectionOf(run));
    sections.back().demand = "against " + source.Text();
  }
  const std::string subject =
      runs.size() == 1 ? WithoutSecrets(runs[0].path) : Count(std::ssize(runs), "checkpoint");
  return PageHtml(Cat(subject, " against ", WithoutSecrets(source.options.path.value_or(""))),
                  sections);
}

}  // namespace ckptest::detail::cli

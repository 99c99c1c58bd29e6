#include "cli/check_junit.h"

#include <algorithm>
#include <vector>

#include "cli/markup.h"
#include "cli/wording.h"
#include "text/text.h"
#include "text/urls.h"

namespace ckptest::detail::cli {
namespace {

std::string XmlAttribute(std::string_view name, std::string_view value) {
  return Cat(' ', name, "=\"", Markup(value), '"');
}

std::string XmlTime(double seconds) {
  return XmlAttribute("time", Decimal(seconds, std::chars_format::fixed, 3));
}

std::string JunitCase(const std::string& suite, const CheckResult& result) {
  const bool holds = result.outcome == Outcome::kHolds;
  const char* element = holds                               ? "system-out"
                        : result.outcome == Outcome::kError ? "error"
                                                            : "failure";
  const std::string headline = result.message.substr(0, result.message.find('\n'));
  return Cat("    <testcase", XmlAttribute("classname", suite), XmlAttribute("name", result.name),
             XmlTime(result.seconds), ">\n      <", element,
             holds ? "" : XmlAttribute("message", headline), '>', MarkupLines(result.message), "</",
             element, ">\n    </testcase>\n");
}

std::string JunitTotals(const std::vector<CheckResult>& results) {
  const auto count = [&](Outcome outcome) {
    return Cat(std::ranges::count(results, outcome, &CheckResult::outcome));
  };
  double seconds = 0;
  for (const CheckResult& result : results) seconds += result.seconds;
  return Cat(XmlAttribute("tests", Cat(results.size())),
             XmlAttribute("failures", count(Outcome::kViolated)),
             XmlAttribute("errors", count(Outcome::kError)), XmlTime(seconds));
}

}  // namespace

std::string CheckJunit(const std::vector<CheckRun>& runs) {
  std::vector<CheckResult> all;
  std::string suites;
  for (const CheckRun& run : runs) {
    all.insert(all.end(), run.results.begin(), run.results.end());
    const std::string name = WithoutSecrets(run.path) + (run.part ? ", " + run.part->Text() : "");
    suites += Cat("  <testsuite", XmlAttribute("name", name), JunitTotals(run.results), ">\n");
    for (const CheckResult& result : run.results) suites += JunitCase(name, result);
    suites += "  </testsuite>\n";
  }
  return Cat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"ckptest\"",
             JunitTotals(all), ">\n", suites, "</testsuites>\n");
}

}  // namespace ckptest::detail::cli

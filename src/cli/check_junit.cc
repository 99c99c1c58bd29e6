#include "cli/check_junit.h"

#include <algorithm>
#include <sstream>
#include <vector>

#include "cli/markup.h"
#include "cli/wording.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

std::string XmlAttribute(std::string_view name, std::string_view value) {
  return Cat(' ', name, "=\"", Markup(value), '"');
}

std::string XmlTime(double seconds) {
  return XmlAttribute("time", Decimal(seconds, std::chars_format::fixed, 3));
}

std::string XmlLines(const std::string& message) {
  std::vector<std::string> lines;
  std::istringstream in(message);
  for (std::string line; std::getline(in, line);) lines.push_back(Markup(line));
  return Join(lines, "\n");
}

std::string JunitCase(const Path& path, const CheckResult& result) {
  const bool holds = result.outcome == Outcome::kHolds;
  const char* element = holds                               ? "system-out"
                        : result.outcome == Outcome::kError ? "error"
                                                            : "failure";
  const std::string headline = result.message.substr(0, result.message.find('\n'));
  return Cat("    <testcase", XmlAttribute("classname", path.native()),
             XmlAttribute("name", result.name), XmlTime(result.seconds), ">\n      <", element,
             holds ? "" : XmlAttribute("message", headline), '>', XmlLines(result.message), "</",
             element, ">\n    </testcase>\n");
}

}  // namespace

std::string CheckJunit(const CheckRun& run) {
  const auto count = [&](Outcome outcome) {
    return Cat(std::count_if(run.results.begin(), run.results.end(),
                             [&](const CheckResult& result) { return result.outcome == outcome; }));
  };
  double seconds = 0;
  std::string cases;
  for (const CheckResult& result : run.results) {
    seconds += result.seconds;
    cases += JunitCase(run.path, result);
  }
  const std::string totals = Cat(XmlAttribute("tests", Cat(run.results.size())),
                                 XmlAttribute("failures", count(Outcome::kViolated)),
                                 XmlAttribute("errors", count(Outcome::kError)), XmlTime(seconds));
  return Cat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"ckptest\"", totals,
             ">\n  <testsuite", XmlAttribute("name", run.path.native()), totals, ">\n", cases,
             "  </testsuite>\n</testsuites>\n");
}

}  // namespace ckptest::detail::cli

#include "cli/stale_reports.h"

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <string_view>
#include <system_error>

#include "cli/check.h"
#include "cli/check_junit.h"
#include "io/atomic_write.h"
#include "io/file.h"
#include "io/store.h"
#include "text/unicode.h"
#include "text/urls.h"

namespace ckptest::detail::cli {
namespace {

std::vector<Path> ReportsNamedIn(const std::vector<std::string>& arguments) {
  constexpr std::string_view kJoined = "--junit=";
  std::vector<Path> paths;
  for (auto each = arguments.begin(); each != arguments.end() && *each != "--"; ++each) {
    if (each->starts_with(kJoined)) paths.emplace_back(each->substr(kJoined.size()));
    if (*each == "--junit" && each + 1 != arguments.end()) paths.emplace_back(each[1]);
  }
  std::erase_if(paths, IsUrl);
  return paths;
}

// By its root element, whoever wrote it. Other XML may be a model.
bool IsJunitReport(const Path& path) {
  constexpr std::int64_t kHeadBytes = 4096;
  if (!IsFile(path)) return false;
  const FilePtr file = File::Open(path);
  const std::string head = AsUtf8(ReadString(*file, 0, std::min(file->size(), kHeadBytes)));
  std::string_view rest = head;
  while (true) {
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
    if (!rest.starts_with("<?") && !rest.starts_with("<!")) return rest.starts_with("<testsuite");
    const std::string_view closing = rest.starts_with("<!--") ? "-->" : ">";
    const std::size_t end = rest.find(closing);
    if (end == std::string_view::npos) return false;
    rest.remove_prefix(end + closing.size());
  }
}

void ReplaceReport(const Path& path, const std::string& report) {
  try {
    WriteAtomically(path, report);
  } catch (const ArtifactError&) {
    // Emptying it needs neither room on the disk nor the right to change its folder.
    std::error_code error;
    resize_file(path, 0, error);
    if (error && !remove(path, error)) throw;
  }
}

}  // namespace

void WithdrawEarlierReports(const std::vector<std::string>& arguments, const Path& subject) {
  const CheckResult unfinished = {
      "Finish", Outcome::kError,
      "ckptest did not finish: it was stopped, ran out of memory, or is still running"};
  for (const Path& path : ReportsNamedIn(arguments)) {
    if (IsJunitReport(path)) ReplaceReport(path, CheckJunit({CheckRun{subject, {unfinished}}}));
  }
}

void ReportFailedCall(const std::vector<std::string>& arguments, const Path& subject,
                      const std::string& message) {
  const std::string report = CheckJunit({UnopenedRun(subject, message)});
  for (const Path& path : ReportsNamedIn(arguments)) {
    try {
      if (IsJunitReport(path)) {
        ReplaceReport(path, report);
      } else if (!path.empty() && !path.native().starts_with('-') && IsAbsent(path)) {
        WriteAtomically(path, report);  // With a '-', it is the flag after a forgotten value.
      }
    } catch (const Error&) {
      // The first error is the one to show.
    }
  }
}

}  // namespace ckptest::detail::cli

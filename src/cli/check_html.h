// The results of `check --source` as the page of --html.
#pragma once

#include <string>
#include <vector>

#include "checks/fidelity/faithful/report.h"
#include "cli/check.h"
#include "cli/page.h"

namespace ckptest::detail::cli {

// It reads the worst tensors again, to find their causes.
std::vector<PageRow> FaithfulRows(const FaithfulReport& report);

std::string CheckHtml(const std::vector<CheckRun>& runs, const Source& source);

}  // namespace ckptest::detail::cli

// The page of --html: for each comparison, its verdict, a heat map and a sortable table.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "cli/command.h"

namespace ckptest::detail::cli {

struct PageFigure {
  double value;
  std::string text;
};

struct PageRow {
  std::string name;
  std::string result;  // "changed"
  bool fails = false;
  std::optional<double> relerr = {};     // Nothing, if the tensor is not comparable.
  double excess = 0;                     // Its error over its bound, if the section has bounds.
  std::vector<PageFigure> figures = {};  // One for each of the section's columns, or none.
  std::string type = {};
  std::string cause = {};
  std::string note = {};
};

struct PageSection {
  Outcome outcome;
  std::string verdict;
  std::string demand;
  std::vector<std::pair<std::string, std::string>> facts = {};  // A term, and HTML.
  bool has_bounds = false;
  std::vector<std::string> columns = {};
  std::vector<PageRow> rows = {};  // Worst first.
  std::size_t rows_left_out = 0;
};

// One file, which loads nothing else.
std::string PageHtml(const std::string& title, const std::vector<PageSection>& sections);

}  // namespace ckptest::detail::cli

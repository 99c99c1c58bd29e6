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

struct LeftOut {
  std::size_t rows = 0;
  std::size_t failing = 0;
  bool cells = false;  // Whether the map lacks any.
};

struct PageSection {
  Outcome outcome;
  std::string verdict;
  std::string demand;
  std::vector<std::pair<std::string, std::string>> facts = {};  // A term, and HTML.
  bool has_bounds = false;
  std::vector<std::string> columns = {};
  std::vector<PageRow> rows = {};  // Worst first.
  LeftOut left_out = {};
};

// One file, which loads nothing else.
std::string PageHtml(const std::string& title, const std::vector<PageSection>& sections);

}  // namespace ckptest::detail::cli

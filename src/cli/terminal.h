// Colour and tables for standard output. Text from a file must be escaped before it comes here.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "cli/command.h"

namespace ckptest::detail::cli {

// Returns 0, or the errno of the failure.
int WriteAll(int descriptor, std::string_view text);

enum class Ink {
  kPlain = 0,
  kBold = 1,
  kDim = 2,
  kRed = 31,
  kGreen = 32,
  kYellow = 33,
  kCyan = 36
};

// Adds colour only if standard output is a terminal, and NO_COLOR is unset or empty.
std::string Paint(Ink ink, std::string_view text);
Ink InkOf(Outcome outcome);

// "FAIL  3 of 8 tensors fail", as a whole line.
std::string VerdictLine(Outcome outcome, std::string_view text);

class Table {
 public:
  enum class Align { kLeft, kRight };
  struct Column {
    std::string title;  // If all are empty, there is no line of titles.
    Align align = Align::kLeft;
  };
  struct Cell {
    std::string text;
    Ink ink = Ink::kPlain;
  };

  // The last column is not padded, so that is the place for names.
  explicit Table(const std::vector<Column>& columns);

  void AddRow(std::vector<Cell> cells);
  void AddNote(std::string note);  // A line of its own under the latest row.

  std::string Text() const;  // Whole lines, indented.

 private:
  struct Row {
    std::vector<Cell> cells;
    std::vector<std::string> notes = {};
  };

  std::string RowText(const Row& row) const;

  std::vector<Align> aligns_;
  std::vector<std::size_t> widths_;
  std::vector<Row> rows_;
};

// In code points.
std::size_t TextWidth(std::string_view text);
std::string CutToWidth(std::string text, std::size_t width);

}  // namespace ckptest::detail::cli

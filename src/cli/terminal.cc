#include "cli/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <utility>

#include "cli/wording.h"
#include "text/text.h"
#include "text/unicode.h"

namespace ckptest::detail::cli {
namespace {

// One very long cell should not push all the others off the screen.
constexpr std::size_t kWidestColumn = 48;

std::string_view EnvironmentValue(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace

int WriteAll(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = write(descriptor, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {
      usleep(1000);  // Some CI runners hand out pipes that do not block.
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

std::string Paint(Ink ink, std::string_view text) {
  static const bool in_colour = isatty(STDOUT_FILENO) == 1 &&
                                EnvironmentValue("NO_COLOR").empty() &&
                                EnvironmentValue("TERM") != "dumb";
  if (!in_colour || ink == Ink::kPlain || text.empty()) return std::string(text);
  return Cat("\x1b[", static_cast<int>(ink), 'm', text, "\x1b[0m");
}

Ink InkOf(Outcome outcome) {
  if (outcome == Outcome::kHolds) return Ink::kGreen;
  return outcome == Outcome::kViolated ? Ink::kRed : Ink::kYellow;
}

std::string VerdictLine(Outcome outcome, std::string_view text) {
  return Cat(Paint(InkOf(outcome), OutcomeWord(outcome)), "  ", text, '\n');
}

Table::Table(const std::vector<Column>& columns) : widths_(columns.size()) {
  std::vector<Cell> titles;
  for (const Column& column : columns) {
    aligns_.push_back(column.align);
    titles.push_back({column.title, Ink::kDim});
  }
  const auto has_text = [](const Cell& cell) { return !cell.text.empty(); };
  if (std::any_of(titles.begin(), titles.end(), has_text)) AddRow(std::move(titles));
}

void Table::AddRow(std::vector<Cell> cells) {
  for (std::size_t i = 0; i < cells.size(); ++i) {
    widths_.at(i) = std::max(widths_[i], std::min(TextWidth(cells[i].text), kWidestColumn));
  }
  rows_.push_back({std::move(cells)});
}

void Table::AddNote(std::string note) { rows_.back().notes.push_back(std::move(note)); }

std::string Table::Text() const {
  std::string text;
  for (const Row& row : rows_) {
    text += RowText(row);
    for (const std::string& note : row.notes) text += Cat("        ", note, '\n');
  }
  return text;
}

std::string Table::RowText(const Row& row) const {
  std::string line;
  for (std::size_t i = 0; i < row.cells.size(); ++i) {
    if (widths_[i] == 0) continue;
    const Cell& cell = row.cells[i];
    const std::string padding(widths_[i] - std::min(widths_[i], TextWidth(cell.text)), ' ');
    const std::string painted = Paint(cell.ink, cell.text);
    line += aligns_[i] == Align::kRight ? Cat("  ", padding, painted) : Cat("  ", painted, padding);
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return line + '\n';
}

std::size_t TextWidth(std::string_view text) { return CountCharacters(text); }

std::string CutToWidth(std::string text, std::size_t width) {
  if (TextWidth(text) <= width) return text;
  const std::size_t end = FirstCharacters(text, std::max<std::size_t>(width, 3) - 3).size();
  return text.substr(0, end) + "...";
}

}  // namespace ckptest::detail::cli

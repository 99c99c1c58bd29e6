#include "cli/scales_text.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "cli/terminal.h"
#include "cli/wording.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

constexpr int kHistogramLines = 4;
constexpr std::size_t kBinColumns = 3;

std::string ScaleTableText(const std::vector<TypeScales>& types) {
  std::vector<Table::Column> columns = {{"type"}};
  for (const char* title :
       {"tensors", "scales", "non-finite", "zero", "negative", "min", "median", "p99", "max"}) {
    columns.push_back({title, Table::Align::kRight});
  }
  Table table(columns);
  for (const TypeScales& type : types) {
    for (const FieldScales& field : type.fields) {
      const ScaleStats& stats = field.stats;
      std::vector<Table::Cell> cells = {
          {Cat(Name(type.dtype), ' ', field.field), Ink::kCyan},
          {Count(stats.tensors)},
          {Count(stats.scales)},
          {Count(stats.nonfinite), stats.nonfinite > 0 ? Ink::kRed : Ink::kPlain},
          {Count(stats.zeros)},
          {Count(stats.negative)}};
      for (const int percentile : {0, 50, 99, 100}) {
        const double scale = field.At(percentile);
        cells.push_back({std::isnan(scale) ? "-" : Figure(scale)});
      }
      table.AddRow(std::move(cells));
    }
  }
  return table.Text();
}

// Heights are rounded up, so that a lone outlier shows.
std::string HistogramLine(const Log10Histogram& histogram, std::int64_t tallest, int line) {
  constexpr std::array kEighths = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::string text;
  for (const std::int64_t count : histogram.counts) {
    const double share = static_cast<double>(count) / static_cast<double>(tallest);
    const auto height = static_cast<int>(std::ceil(share * 8 * kHistogramLines));
    for (std::size_t i = 0; i < kBinColumns; ++i) {
      text += kEighths[std::clamp(height - 8 * line, 0, 8)];
    }
  }
  return text.erase(text.find_last_not_of(' ') + 1);
}

// A ruler with a tick and a label at each power of ten that has room.
std::string HistogramAxis(const Log10Histogram& histogram) {
  const std::size_t width = histogram.counts.size() * kBinColumns;
  const auto decades = static_cast<std::size_t>(histogram.high - histogram.low);
  std::string ruler;
  std::string labels;
  for (std::size_t decade = 0; decade <= decades; ++decade) {
    const std::size_t column = decade * width / decades;
    while (TextWidth(ruler) < column) ruler += "─";
    if (decade > 0 && column <= labels.size()) continue;
    ruler += "┬";
    labels.resize(column, ' ');
    labels += Cat("1e", std::lround(histogram.low) + static_cast<long>(decade));
  }
  return Cat("  ", Paint(Ink::kDim, ruler), "\n  ", Paint(Ink::kDim, labels), '\n');
}

std::string HistogramText(const TypeScales& type) {
  const Log10Histogram& histogram = type.fields[0].stats.histogram;
  const std::int64_t tallest = *std::max_element(histogram.counts.begin(), histogram.counts.end());
  const std::string title = Paint(Ink::kCyan, Cat(Name(type.dtype), ' ', type.fields[0].field));
  if (tallest == 0) return Cat("\n  ", title, ": no scale is positive\n");
  std::string text =
      Cat("\n  ", title, ": the positive scales; the tallest bar has ", Count(tallest), '\n');
  for (int line = kHistogramLines - 1; line >= 0; --line) {
    text += Cat("  ", HistogramLine(histogram, tallest, line), '\n');
  }
  return text + HistogramAxis(histogram);
}

}  // namespace

std::string ScalesText(const ScaleSurvey& survey) {
  std::string text = Paint(Ink::kBold, CheckpointText(survey.checkpoint)) + '\n';
  if (!survey.outcome) return text + "  It has no scales.\n";
  std::vector<TypeScales> types = survey.in_blocks;
  types.insert(types.end(), survey.in_tensors.begin(), survey.in_tensors.end());
  text += ScaleTableText(types);
  for (const TypeScales& type : types) text += HistogramText(type);
  return Cat(text, '\n', VerdictLine(*survey.outcome, survey.verdict));
}

}  // namespace ckptest::detail::cli

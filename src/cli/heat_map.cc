#include "cli/heat_map.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "cli/markup.h"
#include "text/natural_order.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

constexpr std::size_t kMostLayersWithFigures = 14;
constexpr std::size_t kMostLooseTensors = 24;

// "model.layers.7.mlp.weight" is the module "mlp.weight" in layer 7 of "model.layers.".
struct LayerPlace {
  std::string stack;
  int layer = 0;
  std::string module;
};

// All experts of a layer share a cell.
std::string WithoutExpertNumber(std::string module) {
  constexpr std::string_view kExperts = "experts.";
  if (const std::size_t found = module.find(kExperts); found != std::string::npos) {
    const std::size_t begin = found + kExperts.size();
    const std::size_t end = std::min(module.find_first_not_of("0123456789", begin), module.size());
    if (end > begin) module.replace(begin, end - begin, "*");
  }
  return module;
}

// The layer is the first number that stands between separators.
std::optional<LayerPlace> FindLayerPlace(const std::string& name) {
  const auto is_one_of = [&](std::string_view letters, std::size_t at) {
    return letters.find(name[at]) != std::string_view::npos;
  };
  for (std::size_t begin = 0; begin < name.size(); ++begin) {
    if (!is_one_of("0123456789", begin) || (begin > 0 && !is_one_of("./_", begin - 1))) continue;
    int layer = 0;
    const auto parsed = std::from_chars(&name[begin], name.data() + name.size(), layer);
    const auto end = static_cast<std::size_t>(parsed.ptr - name.data());
    if (parsed.ec != std::errc() || (end < name.size() && !is_one_of("./_", end))) continue;
    return LayerPlace{name.substr(0, begin), layer,
                      WithoutExpertNumber(name.substr(std::min(end + 1, name.size())))};
  }
  return std::nullopt;
}

struct NaturalLess {
  bool operator()(const std::string& a, const std::string& b) const { return InNaturalOrder(a, b); }
};

struct LayerGrid {
  std::set<int> layers;
  std::map<std::string, std::map<int, std::size_t>, NaturalLess>
      cells;  // Rows, by module and layer.
  std::vector<std::size_t> members;

  // Numbers that are not layers would give a vast grid with little in it.
  bool IsWorthDrawing() const {
    return layers.size() > 1 && layers.size() * cells.size() <= 64 * members.size();
  }
};

// Each is ever darker, so that the order survives colour blindness and grey print.
using Rgb = std::array<double, 3>;
constexpr std::array<Rgb, 5> kWarmRamp = {
    {{255, 250, 214}, {253, 216, 130}, {247, 146, 72}, {208, 56, 52}, {110, 10, 56}}};
constexpr std::array<Rgb, 3> kWithinRamp = {{{240, 249, 238}, {192, 229, 200}, {112, 190, 170}}};
constexpr std::array<Rgb, 2> kBeyondRamp = {{{208, 56, 52}, {110, 10, 56}}};

// `heat` is from 0 to 1.
std::string ColourOn(std::span<const Rgb> ramp, double heat) {
  const double position = std::clamp(heat, 0.0, 1.0) * static_cast<double>(ramp.size() - 1);
  const std::size_t below = std::min(static_cast<std::size_t>(position), ramp.size() - 2);
  std::vector<std::string> channels;
  for (std::size_t c = 0; c < 3; ++c) {
    const double share = position - static_cast<double>(below);
    channels.push_back(Cat(std::lround(std::lerp(ramp[below][c], ramp[below + 1][c], share))));
  }
  return Cat("rgb(", Join(channels, ","), ")");
}

std::string RampHtml(std::span<const Rgb> ramp) {
  std::vector<std::string> colours;
  for (const Rgb& stop : ramp) colours.push_back(ColourOn(std::array{stop, stop}, 0));
  return Cat(" <i class=\"ramp\" style=\"background:linear-gradient(90deg,", Join(colours, ","),
             ")\"></i> ");
}

// With no bounds, it colours relerr on a log scale that spans those found, and at least a factor of
// ten, so that noise does not look like a pattern.
class HeatScale {
 public:
  explicit HeatScale(const PageSection& section) : has_bounds_(section.has_bounds) {
    for (const PageRow& row : section.rows) {
      const double relerr = row.relerr.value_or(0);
      if (relerr == 0 || std::isinf(relerr)) continue;
      low_ = std::min(low_, std::log10(relerr));
      high_ = std::max(high_, std::log10(relerr));
    }
    if (low_ <= high_) low_ = std::min(low_, high_ - 1);
  }

  std::string_view Title() const { return has_bounds_ ? "Error over its bound," : "relerr"; }

  std::string Legend() const {
    if (has_bounds_) {
      return Cat("passes: 0", RampHtml(kWithinRamp), "1 &emsp; fails: 1", RampHtml(kBeyondRamp),
                 "10 or more");
    }
    if (low_ > high_) return "";
    return Cat(Figure(std::pow(10.0, low_), 2), RampHtml(kWarmRamp),
               Figure(std::pow(10.0, high_), 2), " (log scale)");
  }

  // A tensor may fail for one of its rows, with the whole of it within the bound.
  std::string Label(const PageRow& row) const {
    if (!row.relerr) return row.result;
    if (!has_bounds_) return Figure(*row.relerr, 2);
    return row.fails && row.excess <= 1 ? "fails" : Figure(row.excess, 2);
  }

  std::string Tip(const PageRow& row) const {
    const std::string tip =
        Cat(NameText(row.name), row.fails && has_bounds_ ? " fails" : "", ": ", row.result);
    if (!row.relerr) return tip;
    return Cat(tip, ", relerr ", Figure(*row.relerr),
               has_bounds_ ? Cat(", ", Figure(row.excess, 2), " of its bound") : "");
  }

  // The attributes of its cell.
  std::string Paint(const PageRow& row) const {
    if (!row.relerr) return "class=\"unpaired\"";
    if (std::isinf(*row.relerr)) return "class=\"infinite dark\"";
    if (has_bounds_ && row.fails) {
      return Fill(kBeyondRamp, std::log10(std::max(row.excess, 1.0)), true);
    }
    if (*row.relerr == 0) return "class=\"same\"";
    if (has_bounds_) return Fill(kWithinRamp, row.excess, false);
    const double heat = (std::log10(*row.relerr) - low_) / (high_ - low_);
    return Fill(kWarmRamp, heat, heat > 0.62);
  }

 private:
  static std::string Fill(std::span<const Rgb> ramp, double heat, bool is_dark) {
    return Cat(is_dark ? "class=\"dark\" " : "", "style=\"background:", ColourOn(ramp, heat), '"');
  }

  bool has_bounds_;
  double low_ = HUGE_VAL;
  double high_ = -HUGE_VAL;
};

class HeatMap {
 public:
  HeatMap(const PageSection& section, std::size_t first_id)
      : rows_(section.rows),
        has_every_row_(section.left_out.rows == 0),
        first_id_(first_id),
        scale_(section) {
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      const std::optional<LayerPlace> place = FindLayerPlace(rows_[i].name);
      if (!place) {
        loose_.push_back(i);
        continue;
      }
      LayerGrid& grid = grids_[place->stack];
      grid.layers.insert(place->layer);
      grid.members.push_back(i);
      grid.cells[place->module].emplace(place->layer, i);  // The worst comes first, and stays.
    }
    for (const auto& [stack, grid] : grids_) {
      if (grid.IsWorthDrawing()) continue;
      loose_.insert(loose_.end(), grid.members.begin(), grid.members.end());
    }
    std::sort(loose_.begin(), loose_.end());
  }

  std::string Html() const {
    std::string html = Cat("<h2>", scale_.Title(),
                           " by layer and module</h2>\n<div class=\"legend\">", scale_.Legend(), R"(
<i class="same"></i> equal <i class="infinite"></i> infinite
<i class="unpaired"></i> not comparable</div>
<div class="maps">
)");
    for (const auto& [stack, grid] : grids_) {
      if (grid.IsWorthDrawing()) html += GridHtml(stack, grid);
    }
    return Cat(html, LooseHtml(), "</div>\n");
  }

 private:
  static std::string MapHtml(const std::string& caption, bool roomy, const std::string& lines) {
    return Cat("<div><table class=\"map", roomy ? " roomy" : "", "\"><caption>", Markup(caption),
               "</caption>\n", lines, "</table></div>\n");
  }

  static std::string LineHtml(const std::string& label, const std::string& cells) {
    return Cat("<tr><th scope=\"row\">", Markup(NameText(label)), "</th>", cells, "</tr>\n");
  }

  std::string GridHtml(const std::string& stack, const LayerGrid& grid) const {
    const bool roomy = grid.layers.size() <= kMostLayersWithFigures;
    std::string lines = "<tr><td></td>";
    for (const int layer : grid.layers) lines += Cat("<th>", layer, "</th>");
    lines += "</tr>\n";
    for (const auto& [module, by_layer] : grid.cells) {
      std::string cells;
      for (const int layer : grid.layers) {
        const auto found = by_layer.find(layer);
        cells += found == by_layer.end() ? "<td></td>" : CellHtml(found->second, roomy);
      }
      lines += LineHtml(module.empty() ? "*" : module, cells);
    }
    return MapHtml(NameText(stack + '*'), roomy, lines);
  }

  std::string LooseHtml() const {
    if (loose_.empty()) return "";
    std::map<std::string, std::size_t, NaturalLess> shown;
    for (std::size_t i = 0; i < std::min(loose_.size(), kMostLooseTensors); ++i) {
      shown.emplace(rows_[loose_[i]].name, loose_[i]);
    }
    std::string lines;
    for (const auto& [name, index] : shown) lines += LineHtml(name, CellHtml(index, true));
    const std::string part =
        Cat(": the worst ", shown.size(), has_every_row_ ? " of " + Count(std::ssize(loose_)) : "");
    return MapHtml("in no layer" + (shown.size() < loose_.size() ? part : ""), true, lines);
  }

  std::string CellHtml(std::size_t index, bool with_figure) const {
    const PageRow& row = rows_[index];
    return Cat("<td><a href=\"#t", first_id_ + index, "\" ", scale_.Paint(row), " title=\"",
               Markup(scale_.Tip(row)), "\">", with_figure ? scale_.Label(row) : "", "</a></td>");
  }

  const std::vector<PageRow>& rows_;
  bool has_every_row_;
  std::size_t first_id_;
  HeatScale scale_;
  std::map<std::string, LayerGrid, NaturalLess> grids_;
  std::vector<std::size_t> loose_;
};

}  // namespace

bool RowChooser::Shows(const std::string& name, bool fails, bool has_figures) {
  const std::size_t worst_rows = has_figures ? 3000 : 1000;
  std::size_t& shown = has_figures ? shown_with_figures_ : shown_without_;
  const std::optional<LayerPlace> place = FindLayerPlace(name);
  const bool has_room = shown < 2 * worst_rows;
  const auto cell = place ? Cell(place->stack, place->layer, place->module) : Cell();
  const bool fills_a_cell = place && !cells_.contains(cell);
  if (shown < worst_rows || (fills_a_cell && has_room)) {
    if (fills_a_cell) cells_.insert(cell);
    ++shown;
    return true;
  }
  ++left_out_.rows;
  left_out_.failing += fails ? 1 : 0;
  left_out_.cells = left_out_.cells || fills_a_cell;
  return false;
}

std::string HeatMapHtml(const PageSection& section, std::size_t first_id) {
  return HeatMap(section, first_id).Html();
}

}  // namespace ckptest::detail::cli

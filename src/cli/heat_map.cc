#include "cli/heat_map.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "cli/markup.h"
#include "cli/natural_order.h"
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

// Colours relerr on a log scale that spans those found, and at least a factor of ten, so that
// noise does not look like a pattern.
class HeatScale {
 public:
  explicit HeatScale(const Diff& diff) {
    for (const DiffRow& row : diff.rows) {
      const double relerr = row.tensor.sums.distance().relerr;
      if (!row.tensor.comparable() || relerr == 0 || std::isinf(relerr)) continue;
      low_ = std::min(low_, std::log10(relerr));
      high_ = std::max(high_, std::log10(relerr));
    }
    if (low_ <= high_) low_ = std::min(low_, high_ - 1);
  }

  // From 0 to 1.
  double Heat(double relerr) const { return (std::log10(relerr) - low_) / (high_ - low_); }

  static std::string Colour(double heat) {
    const double position = std::clamp(heat, 0.0, 1.0) * (kStops.size() - 1);
    const std::size_t below = std::min(static_cast<std::size_t>(position), kStops.size() - 2);
    std::vector<std::string> channels;
    for (std::size_t c = 0; c < 3; ++c) {
      const double share = position - static_cast<double>(below);
      channels.push_back(
          Cat(std::lround(std::lerp(kStops[below][c], kStops[below + 1][c], share))));
    }
    return Cat("rgb(", Join(channels, ","), ")");
  }

  std::string Legend() const {
    if (low_ > high_) return "";
    std::vector<std::string> colours;
    for (std::size_t i = 0; i < kStops.size(); ++i) {
      colours.push_back(Colour(static_cast<double>(i) / (kStops.size() - 1)));
    }
    return Cat(Figure(std::pow(10.0, low_), 2),
               " <i class=\"ramp\" style=\"background:linear-gradient(90deg,", Join(colours, ","),
               ")\"></i> ", Figure(std::pow(10.0, high_), 2), " (log scale)");
  }

 private:
  // Ever darker, so that the order survives colour blindness and grey print.
  static constexpr std::array<std::array<double, 3>, 5> kStops = {
      {{255, 250, 214}, {253, 216, 130}, {247, 146, 72}, {208, 56, 52}, {110, 10, 56}}};

  double low_ = HUGE_VAL;
  double high_ = -HUGE_VAL;
};

class HeatMap {
 public:
  explicit HeatMap(const Diff& diff) : rows_(diff.rows), scale_(diff) {
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      const std::optional<LayerPlace> place = FindLayerPlace(rows_[i].tensor.name);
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
    std::string html =
        Cat("<h2>relerr by layer and module</h2>\n<div class=\"legend\">", scale_.Legend(), R"(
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
      shown.emplace(rows_[loose_[i]].tensor.name, loose_[i]);
    }
    std::string lines;
    for (const auto& [name, index] : shown) lines += LineHtml(name, CellHtml(index, true));
    const std::string part = Cat(": the worst ", shown.size(), " of ", Count(std::ssize(loose_)));
    return MapHtml("in no layer" + (shown.size() < loose_.size() ? part : ""), true, lines);
  }

  std::string CellHtml(std::size_t index, bool with_figure) const {
    const ComparedTensor& tensor = rows_[index].tensor;
    const double relerr = tensor.sums.distance().relerr;
    const std::string label =
        tensor.comparable() ? Figure(relerr, 2) : std::string(RelationWord(tensor.relation));
    const std::string tip = Cat(NameText(tensor.name), ": ", RelationWord(tensor.relation),
                                tensor.comparable() ? ", relerr " + Figure(relerr) : "");
    return Cat("<td><a href=\"#t", index, "\" ",
               tensor.comparable() ? PaintOf(relerr) : "class=\"unpaired\"", " title=\"",
               Markup(tip), "\">", with_figure ? label : "", "</a></td>");
  }

  std::string PaintOf(double relerr) const {
    if (relerr == 0) return "class=\"same\"";
    if (std::isinf(relerr)) return "class=\"infinite dark\"";
    const double heat = scale_.Heat(relerr);
    return Cat(heat > 0.62 ? "class=\"dark\" " : "", "style=\"background:", HeatScale::Colour(heat),
               '"');
  }

  const std::vector<DiffRow>& rows_;
  HeatScale scale_;
  std::map<std::string, LayerGrid, NaturalLess> grids_;
  std::vector<std::size_t> loose_;
};

}  // namespace

std::string HeatMapHtml(const Diff& diff) { return HeatMap(diff).Html(); }

}  // namespace ckptest::detail::cli

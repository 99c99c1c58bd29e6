// A fused matrix whose parts (q, k and v; gate and up) are laid out in another way.
#include <algorithm>
#include <array>

#include "diagnosis/causes.h"
#include "diagnosis/rearrangement.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kMostGroups = 1024;
constexpr std::int64_t kMostQueriesPerGroup = 128;

using PartOrder = std::array<int, 3>;
constexpr PartOrder kPartsInOrder = {0, 1, 2};

// Each of `groups` groups has rows[i] rows of part i. A gate and an up have no third part.
struct FusedLayout {
  std::int64_t groups;
  std::array<std::int64_t, 3> rows;
  bool grouped;  // Group after group; or else concatenated, part after part.
  PartOrder order = kPartsInOrder;

  std::int64_t RowsOf(int part) const { return grouped ? rows[part] : groups * rows[part]; }
  std::int64_t period() const { return RowsOf(0) + RowsOf(1) + RowsOf(2); }
};

struct FusedRow {
  int part;
  std::int64_t index;  // Among all the rows of the part.
};

FusedRow Locate(const FusedLayout& layout, std::int64_t row) {
  std::int64_t offset = row % layout.period();
  std::size_t slot = 0;
  while (offset >= layout.RowsOf(layout.order[slot])) offset -= layout.RowsOf(layout.order[slot++]);
  const int part = layout.order[slot];
  return {part, row / layout.period() * layout.RowsOf(part) + offset};
}

std::int64_t Place(const FusedLayout& layout, FusedRow row) {
  const std::int64_t together = layout.RowsOf(row.part);
  std::int64_t place = row.index / together * layout.period() + row.index % together;
  for (std::size_t slot = 0; layout.order[slot] != row.part; ++slot) {
    place += layout.RowsOf(layout.order[slot]);
  }
  return place;
}

std::vector<FusedLayout> GateAndUpLayouts(std::int64_t rows) {
  if (rows % 2 != 0) return {};
  const std::int64_t half = rows / 2;
  std::vector<FusedLayout> layouts;
  for (const std::int64_t groups : DivisorsUpTo(half, kMostGroups)) {
    layouts.push_back({groups, {half / groups, half / groups, 0}, true});
  }
  if (half > kMostGroups) layouts.push_back({half, {1, 1, 0}, true});
  return layouts;
}

class Regroupings {
 public:
  Regroupings(const SliceAxis& axis, std::vector<Rearrangement>& out) : axis_(axis), out_(out) {}

  // Some of these coincide, and then the first is the likelier reading.
  void AddAll() {
    for (const FusedLayout& layout : GateAndUpLayouts(axis_.extent)) {
      AddReordered(layout, {1, 0, 2}, "the two halves are exchanged");
    }
    for (std::int64_t queries = 1; queries <= kMostQueriesPerGroup; ++queries) AddQkv(queries);
    for (const FusedLayout& layout : GateAndUpLayouts(axis_.extent))
      AddBothWays(layout, "two parts");
  }

 private:
  void AddQkv(std::int64_t queries) {
    if (axis_.extent % (queries + 2) != 0) return;
    const std::int64_t kv_rows = axis_.extent / (queries + 2);
    for (const std::int64_t groups : DivisorsUpTo(kv_rows, kMostGroups)) {
      const std::int64_t head = kv_rows / groups;
      const FusedLayout grouped = {groups, {queries * head, head, head}, true};
      AddBothWays(grouped, "q, k and v");
      PartOrder order = kPartsInOrder;
      while (std::next_permutation(order.begin(), order.end())) {
        const std::string_view names = "qkv";
        AddReordered(grouped, order,
                     Cat("q, k and v come in the order ", names[order[0]], ", ", names[order[1]],
                         ", ", names[order[2]]));
        if (groups > 1) break;  // Within groups, only k and v are ever confused.
      }
    }
  }

  void Add(const FusedLayout& actual, const FusedLayout& reference, const std::string& how) {
    const auto& rows = reference.rows;
    const std::string sizes = Cat(actual.groups > 1 ? Cat(actual.groups, " groups of ") : "",
                                  rows[0], "+", rows[1], rows[2] > 0 ? Cat("+", rows[2]) : "");
    out_.push_back(
        axis_.Moved(Cat(axis_.noun, " are regrouped: ", how, " (", sizes, ")"),
                    [=](std::int64_t row) { return Place(reference, Locate(actual, row)); }));
  }

  void AddReordered(const FusedLayout& reference, PartOrder order, const std::string& how) {
    Add({reference.groups, reference.rows, true, order}, reference, how);
  }

  void AddBothWays(const FusedLayout& grouped, std::string_view parts) {
    if (grouped.groups == 1) return;
    const FusedLayout concatenated = {grouped.groups, grouped.rows, false};
    Add(concatenated, grouped, Cat(parts, " are concatenated, not grouped"));
    Add(grouped, concatenated, Cat(parts, " are grouped, not concatenated"));
  }

  const SliceAxis& axis_;
  std::vector<Rearrangement>& out_;
};

// One of the two must hold the worst value.
void AddExchangedExperts(const SliceAxis& axis, std::int64_t worst_element,
                         std::vector<Rearrangement>& out) {
  const std::int64_t one = worst_element / axis.inner;
  for (std::int64_t other = 0; other < std::min(axis.extent, kMostGroups); ++other) {
    out.push_back(
        axis.Moved(Cat(axis.noun, " are regrouped: ", std::min(one, other), " and ",
                       std::max(one, other), " are exchanged"),
                   [=](std::int64_t i) { return i == one || i == other ? one + other - i : i; }));
  }
}

}  // namespace

std::optional<Diagnosis> FindRowsRegrouped(Inquiry& inquiry) {
  if (!MayBeRearranged(inquiry)) return std::nullopt;
  const Tensor& reference = inquiry.suspect().reference;
  const std::vector<SliceAxis> axes = SliceAxes(reference.shape());
  std::vector<Rearrangement> candidates;
  if (axes.size() > 2) {
    const int width = Info(reference.dtype()).values_per_element();
    AddExchangedExperts(axes.back(), inquiry.worst().position / width, candidates);
  }
  for (const SliceAxis& axis : axes) Regroupings(axis, candidates).AddAll();
  return FindRearrangement(inquiry, Cause::kRowsRegrouped, candidates);
}

}  // namespace ckptest::detail

// A fused matrix whose parts (q, k and v; gate and up) are laid out in another way, or any equal
// blocks of rows or experts in another order.
#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "diagnosis/block_order.h"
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

// The order of `count` numbers from `first` on, once they are sorted as text.
BlockOrder TextOrder(std::int64_t count, std::int64_t first) {
  BlockOrder order = EveryPosition({0, count});
  std::ranges::sort(order, {}, [&](std::int64_t block) { return Cat(block + first); });
  return order;
}

// Whether `fine` is `order`, with each of its blocks cut into smaller ones.
bool IsSameOrder(const BlockOrder& fine, const BlockOrder& order) {
  const std::int64_t parts = std::ssize(fine) / std::ssize(order);
  for (std::int64_t i = 0; i < std::ssize(fine); ++i) {
    if (fine[i] != order[i / parts] * parts + i % parts) return false;
  }
  return true;
}

BlockOrder InverseOrder(const BlockOrder& order) {
  BlockOrder inverse(order.size());
  for (std::int64_t i = 0; i < std::ssize(order); ++i) inverse[order[i]] = i;
  return inverse;
}

// "0, 1, 10, 11, 12, 13, 14, 15, ..."
std::string OrderText(const BlockOrder& order, std::int64_t first = 0) {
  constexpr std::size_t kShown = 8;
  std::vector<std::string> numbers;
  for (std::size_t i = 0; i < std::min(order.size(), kShown); ++i)
    numbers.push_back(Cat(order[i] + first));
  return Cat(Join(numbers, ", "), order.size() > kShown ? ", ..." : "");
}

std::string ReorderingText(const SliceAxis& axis, const BlockOrder& order) {
  const auto blocks = [&](std::int64_t count) {
    return count == axis.extent ? Cat("the ", Count(count))
                                : Cat(Count(count), " blocks of ", Count(axis.extent / count));
  };
  for (const std::int64_t count : DivisorsUpTo(axis.extent, kMostBlocks)) {
    if (count < 10 || count % std::ssize(order) != 0) continue;
    for (const std::int64_t first : {0, 1}) {
      const BlockOrder as_text = TextOrder(count, first);
      const bool in_actual = IsSameOrder(as_text, order);
      if (!in_actual && !IsSameOrder(as_text, InverseOrder(order))) continue;
      return Cat(in_actual ? "" : "in the reference, ", blocks(count),
                 " are in the order of numbers sorted as text (", OrderText(as_text, first), ")");
    }
  }
  const std::int64_t count = std::ssize(order);
  std::vector<std::int64_t> moved = EveryPosition({0, count});
  std::erase_if(moved, [&](std::int64_t block) { return order[block] == block; });
  if (moved.size() == 2) {
    return Cat(count == axis.extent ? "" : Cat("of ", blocks(count), ", "), moved[0], " and ",
               moved[1], " are exchanged");
  }
  return Cat(blocks(count), " are in another order (", OrderText(order), "), with ",
             Count(std::ssize(moved)), " out of place");
}

void TryBlockOrder(Inquiry& inquiry, const SliceAxis& axis) {
  if (inquiry.settled() || !MayBeRearranged(inquiry)) return;
  const std::optional<BlockOrder> order = FindBlockOrder(inquiry, axis);
  if (!order) return;
  const AxisBlocks blocks(inquiry, axis, std::ssize(*order));
  const std::int64_t length = axis.extent / blocks.count();
  const Rearrangement reordering =
      axis.Moved(Cat(axis.noun, " are regrouped: ", ReorderingText(axis, *order)),
                 [&](std::int64_t i) { return (*order)[i / length] * length + i % length; });
  // A rival is met on the values that it was judged on. Otherwise every block is sampled alike, so
  // that two among hundreds get their share.
  const std::int64_t from_each = std::max<std::int64_t>(inquiry.ProofSize() / blocks.count(), 64);
  ProveRearrangement(
      inquiry, Cause::kRowsRegrouped, reordering,
      inquiry.best()
          ? inquiry.TiledProof()
          : inquiry.sampler().At(blocks.InEach(SpreadRuns({0, blocks.values()}, from_each, 8))));
}

}  // namespace

void TryRowsRegrouped(Inquiry& inquiry) {
  if (!MayBeRearranged(inquiry)) return;
  const std::vector<SliceAxis> axes = SliceAxes(inquiry.suspect().reference.shape());
  // The slices of a stack are more often experts than the parts of a fused matrix.
  if (axes.size() > 2) {
    TryBlockOrder(inquiry, axes.back());
    if (inquiry.best() && inquiry.best()->diagnosis.cause == Cause::kRowsRegrouped) return;
  }
  std::vector<Rearrangement> candidates;
  for (const SliceAxis& axis : axes) Regroupings(axis, candidates).AddAll();
  TryRearrangements(inquiry, Cause::kRowsRegrouped, candidates);
  for (std::size_t i = 0; i < std::min<std::size_t>(axes.size(), 2); ++i)
    TryBlockOrder(inquiry, axes[i]);
}

}  // namespace ckptest::detail

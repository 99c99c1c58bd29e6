#include "diagnosis/block_order.h"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <map>
#include <numeric>
#include <span>
#include <utility>

namespace ckptest::detail {
namespace {

constexpr std::int64_t kMarkValues = 32;
constexpr std::int64_t kMarkRun = 4;

// Small blocks are alike by chance, and a look at each of many would read much of the tensor.
std::int64_t MostBlocksIn(std::int64_t values) {
  return std::min(values / 16, std::clamp<std::int64_t>(values / 64, 64, kMostBlocks));
}

double SquaredDistance(double left, double right) { return (left - right) * (left - right); }

// The values by which the blocks are recognised: those at the same few offsets in each.
class BlockMarks {
 public:
  BlockMarks(Inquiry& inquiry, const AxisBlocks& blocks)
      : marks_(inquiry.sampler().At(
            blocks.InEach(SpreadRuns({0, blocks.values()}, kMarkValues, kMarkRun)))),
        length_(std::ssize(marks_.positions) / blocks.count()) {}

  // Of an actual block against one of the reference. It stops adding once it is past `enough`.
  double Error(std::int64_t block, std::int64_t source,
               double enough = std::numeric_limits<double>::infinity()) const {
    const double* actual = &marks_.actual[block * length_];
    const double* reference = &marks_.reference[source * length_];
    double error = 0;
    for (std::int64_t i = 0; i < length_ && error <= enough; ++i) {
      error += SquaredDistance(actual[i], reference[i]);
    }
    return error;
  }

 private:
  Sample marks_;
  std::int64_t length_;
};

struct NearestBlock {
  std::int64_t source = 0;
  double error = std::numeric_limits<double>::infinity();
  double next_error = std::numeric_limits<double>::infinity();

  bool LeadsBy(double factor) const { return factor * error < next_error; }
};

NearestBlock NearestAmong(const BlockMarks& marks, std::int64_t block,
                          std::span<const std::int64_t> sources) {
  NearestBlock nearest = {sources.front()};
  for (const std::int64_t source : sources) {
    const double error = marks.Error(block, source, nearest.next_error);
    if (error < nearest.error) {
      nearest = {source, error, nearest.error};
    } else {
      nearest.next_error = std::min(nearest.next_error, error);
    }
  }
  return nearest;
}

struct BlockMatching {
  BlockOrder order;
  bool is_close = true;  // Whether every block fits so well that smaller blocks could add nothing.
};

// Blocks that are plainly recognised claim their sources first. The rest, such as blocks of zeros,
// stay where they are if they can, and otherwise share out what is left.
std::optional<BlockMatching> MatchBlocks(const BlockMarks& marks, std::int64_t count) {
  constexpr double kPlainLead = 4;
  const std::vector<std::int64_t> all = EveryPosition({0, count});
  std::vector<std::int64_t> unclaimed = all;
  BlockMatching matching = {BlockOrder(count, -1)};
  const auto claim = [&](std::int64_t block, std::int64_t source) {
    if (std::erase(unclaimed, source) == 0) return false;
    matching.order[block] = source;
    return true;
  };
  std::vector<std::int64_t> content;
  for (const std::int64_t block : all) {
    const NearestBlock nearest = NearestAmong(marks, block, all);
    matching.is_close &= nearest.error == 0 || nearest.LeadsBy(8 * kPlainLead);
    if (nearest.LeadsBy(kPlainLead)) {
      if (!claim(block, nearest.source)) return std::nullopt;  // A copy is not another order.
    } else if (marks.Error(block, block) <= kPlainLead * nearest.error) {
      content.push_back(block);
    }
  }
  for (const std::int64_t block : content) claim(block, block);
  std::int64_t moved = 0;
  std::int64_t guessed = 0;
  for (const std::int64_t block : all) {
    if (matching.order[block] < 0) {
      const NearestBlock nearest = NearestAmong(marks, block, unclaimed);
      claim(block, nearest.source);
      guessed += nearest.error > 0 ? 1 : 0;
    }
    moved += matching.order[block] != block ? 1 : 0;
  }
  if (moved == 0 || guessed > moved / 8) return std::nullopt;
  return matching;
}

// Whether the block that holds the worst value is another block of the reference. `sources` are the
// blocks that have a like value in that place. Most of them fall out after two values more.
bool WorstBlockMoved(Inquiry& inquiry, const AxisBlocks& blocks,
                     std::vector<std::int64_t> sources) {
  const ValuePair& worst = inquiry.worst();
  const std::int64_t own = blocks.BlockOf(worst.position);
  const double slack = static_cast<double>(inquiry.mean_square_error());
  std::map<std::int64_t, double> after;
  double before = 0;
  double squares = SquaredDistance(worst.actual.nearest(), 0);
  for (const std::int64_t count : {2, 6, 24}) {
    if (sources.empty()) break;
    Positions offsets = SpreadRuns({0, blocks.values()}, count, 1);
    std::erase_if(offsets,
                  [&](std::int64_t at) { return blocks.Position(own, at) == worst.position; });
    Positions positions;
    for (const std::int64_t offset : offsets) positions.push_back(blocks.Position(own, offset));
    const Sample found = inquiry.sampler().At(std::exchange(positions, {}));
    for (const std::int64_t source : sources) {
      for (const std::int64_t offset : offsets)
        positions.push_back(blocks.Position(source, offset));
    }
    const std::vector<double> values = inquiry.sampler().reference.At(positions);
    for (std::size_t i = 0; i < found.size(); ++i) {
      before += SquaredDistance(found.actual[i], found.reference[i]);
      squares += SquaredDistance(found.actual[i], 0);
      for (std::size_t s = 0; s < sources.size(); ++s) {
        after[sources[s]] += SquaredDistance(found.actual[i], values[s * found.size() + i]);
      }
    }
    std::erase_if(sources, [&](std::int64_t source) {
      return !(after[source] <= kRemainingSquares * (before + slack));
    });
  }
  // Among hundreds of small blocks one is nearer by chance, but it does not resemble this one.
  return std::ranges::any_of(
      sources, [&](std::int64_t source) { return after[source] <= kRemainingSquares * squares; });
}

// For each way of cutting, the blocks that hold the worst value's like in the same place.
std::vector<std::vector<std::int64_t>> LikelySources(Inquiry& inquiry,
                                                     std::span<const AxisBlocks> cuts) {
  const ValuePair& worst = inquiry.worst();
  Positions positions;
  for (const AxisBlocks& blocks : cuts) {
    const std::int64_t in_first =
        worst.position - blocks.Position(blocks.BlockOf(worst.position), 0);
    for (std::int64_t block = 0; block < blocks.count(); ++block) {
      positions.push_back(in_first + blocks.Position(block, 0));
    }
  }
  const std::vector<double> values = inquiry.sampler().reference.At(positions);
  std::vector<std::vector<std::int64_t>> sources;
  auto value = values.begin();
  for (const AxisBlocks& blocks : cuts) {
    sources.emplace_back();
    for (std::int64_t block = 0; block < blocks.count(); ++block) {
      if (ExplainsAnchor(worst, *value++)) sources.back().push_back(block);
    }
  }
  return sources;
}

// Neighbours that always moved together are one block.
BlockOrder InLargestBlocks(const BlockOrder& order) {
  std::int64_t together = std::ssize(order);
  for (std::int64_t i = 0; i < std::ssize(order); ++i) {
    if (i == 0 || order[i] != order[i - 1] + 1)
      together = std::gcd(together, std::gcd(i, order[i]));
  }
  BlockOrder merged;
  for (std::size_t i = 0; i < order.size(); i += together) merged.push_back(order[i] / together);
  return merged;
}

}  // namespace

AxisBlocks::AxisBlocks(const Inquiry& inquiry, const SliceAxis& axis, std::int64_t count)
    : count_(count),
      values_(inquiry.size() / count),
      run_(axis.extent / count * axis.inner *
           Info(inquiry.suspect().reference.dtype()).values_per_element()) {}

Positions AxisBlocks::InEach(const Positions& offsets) const {
  Positions positions;
  for (std::int64_t block = 0; block < count_; ++block) {
    for (const std::int64_t offset : offsets) positions.push_back(Position(block, offset));
  }
  return positions;
}

std::optional<BlockOrder> FindBlockOrder(Inquiry& inquiry, const SliceAxis& axis) {
  if (!inquiry.sampler().ReachesAll()) return std::nullopt;
  std::vector<AxisBlocks> cuts;
  for (const std::int64_t count : DivisorsUpTo(axis.extent, MostBlocksIn(inquiry.size()))) {
    if (count > 1) cuts.emplace_back(inquiry, axis, count);
  }
  const std::vector<std::vector<std::int64_t>> sources = LikelySources(inquiry, cuts);
  std::optional<BlockOrder> order;
  for (std::size_t i = 0; i < cuts.size(); ++i) {
    if (order && cuts[i].count() % std::ssize(*order) != 0) continue;
    if (!WorstBlockMoved(inquiry, cuts[i], sources[i])) continue;
    const auto matching = MatchBlocks(BlockMarks(inquiry, cuts[i]), cuts[i].count());
    if (!matching) continue;
    order = InLargestBlocks(matching->order);
    if (matching->is_close) break;
  }
  return order;
}

}  // namespace ckptest::detail

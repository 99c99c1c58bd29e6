// Give each boundary on each axis a random number h, and each box the weight of the product, over
// the axes, of h(end) - h(begin). A box's weight is then the sum of its elements' weights, and
// those are linearly independent. So the chunks weigh as much as the tensor only if they hold each
// element once, but for a chance of rank / 2^61 (the Schwartz-Zippel lemma).
#include "formats/dcp/tiling.h"

#include <algorithm>
#include <cstdint>
#include <random>
#include <vector>

#include "dtypes/dtype_table.h"
#include "formats/expansion.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::uint64_t kTilingPrime = (std::uint64_t{1} << 61) - 1;

// SplitMix64's finaliser. The seed is fresh in each process, so that no file can be made to fit it.
std::uint64_t BoundaryWeight(std::size_t axis, std::int64_t boundary) {
  static const std::uint64_t seed =
      std::uint64_t{std::random_device()()} << 32 | std::random_device()();
  const auto mix = [](std::uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  };
  return mix(mix(seed + axis) ^ mix(seed ^ static_cast<std::uint64_t>(boundary))) % kTilingPrime;
}

struct TilingWindow {
  Shape begin;
  Shape end;
};

// Of the part of a box that lies in the window.
std::uint64_t BoxWeight(const Shape& corner, const Shape& shape, const TilingWindow& window) {
  std::uint64_t weight = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::int64_t begin = std::max(corner[axis], window.begin[axis]);
    const std::int64_t end = std::min(corner[axis] + shape[axis], window.end[axis]);
    if (begin >= end) return 0;
    const std::uint64_t side =
        kTilingPrime + BoundaryWeight(axis, end) - BoundaryWeight(axis, begin);
    weight = static_cast<std::uint64_t>(static_cast<__uint128_t>(weight) * side % kTilingPrime);
  }
  return weight;
}

bool IsTiled(const TilingWindow& window, std::span<const DcpChunk> chunks) {
  std::uint64_t sum = 0;
  for (const DcpChunk& chunk : chunks) {
    sum = (sum + BoxWeight(chunk.corner, chunk.shape, window)) % kTilingPrime;
  }
  return sum == BoxWeight(Shape(window.end.size()), window.end, window);
}

// The first in row-major order, by halving a window that is not tiled.
Shape FindBadlyCoveredElement(TilingWindow window, std::span<const DcpChunk> chunks) {
  for (std::size_t axis = 0; axis < window.end.size(); ++axis) {
    while (window.end[axis] - window.begin[axis] > 1) {
      TilingWindow half = window;
      half.end[axis] = (window.begin[axis] + window.end[axis]) / 2;
      (IsTiled(half, chunks) ? window.begin : window.end)[axis] = half.end[axis];
    }
  }
  return window.begin;
}

bool LiesWithin(const Shape& corner, const Shape& shape, const Shape& bounds) {
  if (corner.size() != bounds.size() || shape.size() != bounds.size()) return false;
  for (std::size_t axis = 0; axis < bounds.size(); ++axis) {
    if (corner[axis] < 0 || shape[axis] < 0 || shape[axis] > bounds[axis] - corner[axis])
      return false;
  }
  return true;
}

bool HoldsElement(const DcpChunk& chunk, const Shape& element) {
  for (std::size_t axis = 0; axis < element.size(); ++axis) {
    const std::int64_t within = element[axis] - chunk.corner[axis];
    if (within < 0 || within >= chunk.shape[axis]) return false;
  }
  return true;
}

std::string ChunkBoxText(const DcpChunk& chunk) {
  return Cat(ShapeText(chunk.shape), " at ", ShapeText(chunk.corner));
}

}  // namespace

std::optional<std::string> FindTilingFault(const Shape& shape, std::span<const DcpChunk> chunks) {
  std::int64_t covered = 0;
  for (const DcpChunk& chunk : chunks) {
    if (!LiesWithin(chunk.corner, chunk.shape, shape)) {
      return Cat("the chunk of ", ChunkBoxText(chunk), " is out of bounds");
    }
    covered = SaturatingSum(covered, ElementCount(chunk.shape).value_or(0));
  }
  const TilingWindow whole = {Shape(shape.size()), shape};
  if (IsTiled(whole, chunks)) return std::nullopt;

  const Shape element = FindBadlyCoveredElement(whole, chunks);
  std::vector<std::string> holders;
  for (const DcpChunk& chunk : chunks) {
    if (holders.size() < 2 && HoldsElement(chunk, element)) holders.push_back(ChunkBoxText(chunk));
  }
  if (!holders.empty()) {
    return Cat("the chunks of ", Join(holders, " and "), " overlap at element ",
               ShapeText(element));
  }
  return Cat("there is a hole at element ", ShapeText(element), ", and its ",
             Count(std::ssize(chunks), "chunk"), chunks.size() == 1 ? " covers " : " cover ",
             Count(covered), " of ", Count(ElementCount(shape).value_or(0), "element"));
}

}  // namespace ckptest::detail

#include "tensor/sample.h"

#include <algorithm>
#include <cmath>

#include "tensor/scan.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kSmallestSampledMatrix = 1 << 16;
constexpr std::int64_t kShortestSampledRow = 16;  // A shorter one is part of a filter.

// Each run costs a seek or a request, so a matrix has few until they are this long.
constexpr std::int64_t kUsualRuns = 4;
constexpr std::int64_t kLongestRun = 1 << 20;

std::int64_t DownToChunk(std::int64_t value) { return value - value % kChunkAlignment; }
std::int64_t UpToChunk(std::int64_t value) { return DownToChunk(value + kChunkAlignment - 1); }

}  // namespace

std::vector<ValueRange> SampleOf(const Tensor& tensor, double share) {
  const std::int64_t size = tensor.size();
  if (share >= 1 || size < kSmallestSampledMatrix) return {};
  const Shape shape = tensor.shape();
  if (shape.size() < 2) return {};
  const bool has_rows = shape.back() >= kShortestSampledRow;
  const std::int64_t row = has_rows ? shape.back() : size / shape[0];
  const std::int64_t matrix = has_rows && shape.size() > 2 ? size / shape[0] : size;
  if (matrix < kSmallestSampledMatrix) return {};

  const auto wanted = static_cast<std::int64_t>(std::ceil(share * static_cast<double>(matrix)));
  const std::int64_t run =
      std::max(UpToChunk(2 * row), DownToChunk(std::min(wanted / kUsualRuns, kLongestRun)));
  const std::int64_t runs = std::max<std::int64_t>((wanted + run - 1) / run, 2);
  if (runs * run >= matrix) return {};

  std::vector<ValueRange> ranges;
  const std::int64_t stride = (matrix - run) / (runs - 1);
  for (std::int64_t start = 0; start < size; start += matrix) {
    for (std::int64_t i = 0; i < runs; ++i) {
      std::int64_t first = i + 1 == runs ? start + matrix - run : start + i * stride;
      if (i > 0 && i + 1 < runs) first = DownToChunk(first);
      const ValueRange range = {
          std::max(DownToChunk(first), ranges.empty() ? 0 : ranges.back().end),
          std::min(UpToChunk(first + run), size)};
      if (range.begin < range.end) ranges.push_back(range);
    }
  }
  return ranges;
}

}  // namespace ckptest::detail

#include "tensor/box_copy.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <span>
#include <tuple>
#include <utility>

#include "tensor/transpose.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kStagingBytes = 256 << 10;
// A read costs about as much as copying this many bytes, so smaller gaps are read over, and
// larger runs are read straight to their place.
constexpr std::int64_t kBytesPerRead = 2048;

// Puts the axes in storage order, outermost first, and fuses what is contiguous on both sides.
void Simplify(Box& box) {
  std::vector<BoxAxis>& axes = box.axes;
  std::erase_if(axes, [](const BoxAxis& axis) { return axis.extent == 1; });
  std::sort(axes.begin(), axes.end(), [](const BoxAxis& left, const BoxAxis& right) {
    return std::tie(left.from_stride, left.to_stride) >
           std::tie(right.from_stride, right.to_stride);
  });
  for (std::size_t i = axes.size(); i-- > 1;) {
    const BoxAxis inner = axes[i];
    if (axes[i - 1].from_stride == inner.from_stride * inner.extent &&
        axes[i - 1].to_stride == inner.to_stride * inner.extent) {
      axes[i - 1] = {axes[i - 1].extent * inner.extent, inner.from_stride, inner.to_stride};
      axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }
  const auto run = std::find_if(axes.begin(), axes.end(), [&](const BoxAxis& axis) {
    return axis.from_stride == box.element_bytes && axis.to_stride == box.element_bytes;
  });
  if (run != axes.end()) {
    box.element_bytes *= run->extent;
    axes.erase(run);
  }
}

// Calls visit(from, to) with the two offsets of each position.
template <class Visit>
void ForEachOffset(std::span<const BoxAxis> axes, const Visit& visit, std::int64_t from = 0,
                   std::int64_t to = 0) {
  if (axes.empty()) return visit(from, to);
  const BoxAxis axis = axes.front();
  for (std::int64_t i = 0; i < axis.extent; ++i, from += axis.from_stride, to += axis.to_stride) {
    if (axes.size() == 1) {
      visit(from, to);
    } else {
      ForEachOffset(axes.subspan(1), visit, from, to);
    }
  }
}

void CopyInMemory(const std::byte* in, Box box, std::byte* out) {
  const std::int64_t width = box.element_bytes;
  std::vector<BoxAxis>& axes = box.axes;
  const auto dense_in = std::find_if(
      axes.begin(), axes.end(), [&](const BoxAxis& axis) { return axis.from_stride == width; });
  const auto dense_out = std::find_if(axes.begin(), axes.end(),
                                      [&](const BoxAxis& axis) { return axis.to_stride == width; });
  const bool is_word = width <= 8 && std::has_single_bit(static_cast<std::uint64_t>(width));
  if (!is_word || dense_in == axes.end() || dense_out == axes.end() || dense_in == dense_out) {
    return ForEachOffset(
        axes, [&](std::int64_t from, std::int64_t to) { std::memcpy(out + to, in + from, width); });
  }
  const BoxAxis columns = *dense_in;
  const BoxAxis rows = *dense_out;
  dense_in->extent = dense_out->extent = 1;
  const Transposer transpose = TransposerFor(width);
  ForEachOffset(axes, [&](std::int64_t from, std::int64_t to) {
    transpose(rows.extent, columns.extent, in + from, rows.from_stride, out + to,
              columns.to_stride);
  });
}

// One read covers `span` bytes for each position of the first `outer_axes` axes.
struct ReadPlan {
  std::size_t outer_axes;
  std::int64_t span;
  std::int64_t pitch;  // From one read to the next, in the staging buffer.
  std::int64_t staged_bytes;
};

ReadPlan PlanReads(const Box& box) {
  ReadPlan plan = {box.axes.size(), box.element_bytes, 0, 0};
  for (; plan.outer_axes > 0; --plan.outer_axes) {
    const BoxAxis& axis = box.axes[plan.outer_axes - 1];
    if (axis.from_stride - plan.span > kBytesPerRead / 2) break;
    plan.span += (axis.extent - 1) * axis.from_stride;
  }
  // Rows that are a power of two apart would share a few cache sets.
  plan.pitch = plan.span % 256 == 0 ? plan.span + 64 : plan.span;
  plan.staged_bytes = plan.pitch;
  for (std::size_t i = 0; i < plan.outer_axes; ++i) plan.staged_bytes *= box.axes[i].extent;
  return plan;
}

void CopyThroughStaging(ByteCursor& source, std::int64_t offset, Box box, const ReadPlan& plan,
                        std::byte* out, ScratchBuffer& staging) {
  const std::span<std::byte> staged = staging.Reserve(plan.staged_bytes);
  std::vector<BoxAxis> reads(plan.outer_axes);
  std::int64_t pitch = plan.pitch;
  for (std::size_t i = plan.outer_axes; i-- > 0;) {
    BoxAxis& axis = box.axes[i];
    reads[i] = {axis.extent, axis.from_stride, pitch};
    axis.from_stride = pitch;
    pitch *= axis.extent;
  }
  ForEachOffset(reads, [&](std::int64_t from, std::int64_t to) {
    source.Read(offset + from, staged.subspan(to, plan.span));
  });
  CopyInMemory(staged.data(), std::move(box), out);
}

}  // namespace

void CopyBox(ByteCursor& source, std::int64_t offset, Box box, std::byte* out,
             ScratchBuffer& staging) {
  Simplify(box);
  const ReadPlan plan = PlanReads(box);
  const bool is_long_run = box.element_bytes >= 8 * kBytesPerRead;
  if (plan.outer_axes == box.axes.size() ? plan.span >= kBytesPerRead || box.axes.empty()
                                         : is_long_run) {
    return ForEachOffset(box.axes, [&](std::int64_t from, std::int64_t to) {
      source.Read(offset + from, {out + to, static_cast<std::size_t>(box.element_bytes)});
    });
  }
  if (plan.staged_bytes <= kStagingBytes) {
    return CopyThroughStaging(source, offset, std::move(box), plan, out, staging);
  }
  const BoxAxis outer = box.axes.front();
  std::int64_t step = kStagingBytes / (plan.staged_bytes / outer.extent + 1);
  step = std::clamp<std::int64_t>(step, 1, (outer.extent + 1) / 2);
  if (step > 32) step -= step % 32;
  for (std::int64_t at = 0; at < outer.extent; at += step) {
    box.axes.front().extent = std::min(step, outer.extent - at);
    CopyBox(source, offset + at * outer.from_stride, box, out + at * outer.to_stride, staging);
  }
}

void ForetellBox(const ByteSource& source, std::int64_t offset, Box box, Forecast& forecast) {
  // A column has a run in every row. One long range is had sooner than that many short ones.
  constexpr std::int64_t kMostRuns = 256;
  Simplify(box);
  std::int64_t runs = 1;
  for (const BoxAxis& axis : box.axes) runs *= axis.extent;
  std::int64_t span = box.element_bytes;
  for (; !box.axes.empty(); box.axes.pop_back()) {
    const BoxAxis& inner = box.axes.back();
    if (runs <= kMostRuns && inner.from_stride - span > kBytesPerRead) break;
    span += (inner.extent - 1) * inner.from_stride;
    runs /= inner.extent;
  }
  ForEachOffset(box.axes, [&](std::int64_t from, std::int64_t) {
    source.Foretell(offset + from, span, forecast);
  });
}

}  // namespace ckptest::detail

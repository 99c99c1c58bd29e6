#include "tensor/gather.h"

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <utility>

#include "io/scratch_buffer.h"
#include "tensor/box_copy.h"
#include "tensor/side_by_side.h"

namespace ckptest::detail {
namespace {

// A few rows of a transposed matrix are a few bytes from each of its stored rows. Gathering a
// band of many rows at once makes those reads long enough to be worth their cost.
constexpr std::int64_t kMaxBandBytes = 8 << 20;
constexpr std::int64_t kMinBandBytes = 256 << 10;
constexpr std::int64_t kWantedRunBytes = 4096;

std::int64_t ProductOf(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

// How much of the output must be gathered at once for the tile to be read in long runs.
std::int64_t BandBytesFor(const Tile& tile, std::int64_t element_bytes,
                          const std::vector<std::int64_t>& out_strides) {
  const std::vector<std::int64_t>& strides = tile.layout.strides;
  std::vector<std::size_t> axes;
  for (std::size_t axis = strides.size(); axis-- > 0;) {
    if (tile.shape[axis] > 1) axes.push_back(axis);
  }
  const auto by_stride = [&](std::size_t a, std::size_t b) { return strides[a] < strides[b]; };
  if (std::is_sorted(axes.begin(), axes.end(), by_stride)) return 0;
  if (tile.layout.storage->pattern().sequential) return kMaxBandBytes;

  std::stable_sort(axes.begin(), axes.end(), by_stride);
  std::int64_t run = element_bytes;
  std::int64_t band = 0;
  for (const std::size_t axis : axes) {
    if (run >= kWantedRunBytes) break;
    if (strides[axis] == 0) continue;
    const std::int64_t steps = std::min(tile.shape[axis], (kWantedRunBytes + run - 1) / run);
    band = std::max(band, steps * out_strides[axis] * element_bytes);
    run *= steps;
  }
  if (band < kMinBandBytes) return 0;
  return std::bit_ceil(static_cast<std::uint32_t>(std::min(band, kMaxBandBytes)));
}

// What a tile has of a box, with its byte offsets in the tile's storage and in the box.
struct TileOverlap {
  Box box;
  std::int64_t from;
  std::int64_t to;
};

class TiledSource final : public ByteSource {
 public:
  TiledSource(int element_bytes, Shape shape, std::vector<Tile> tiles)
      : element_bytes_(element_bytes),
        shape_(std::move(shape)),
        strides_(RowMajorStrides(shape_)),
        tiles_(std::move(tiles)) {
    for (const Tile& tile : tiles_) {
      const ReadPattern stored = tile.layout.storage->pattern();
      band_bytes_ = std::max(band_bytes_, BandBytesFor(tile, element_bytes_, strides_));
      pattern_.task_bytes = std::max({pattern_.task_bytes, stored.task_bytes, band_bytes_});
      pattern_.sequential = pattern_.sequential || stored.sequential;
      nesting_ = Nesting::Either(nesting_, tile.layout.storage->nesting());
    }
    nesting_ = nesting_.UnderView(std::min(size(), std::max(band_bytes_, kMinBandBytes)));
  }

  std::int64_t size() const override { return ProductOf(shape_) * element_bytes_; }
  ReadPattern pattern() const override { return pattern_; }
  Nesting nesting() const override { return nesting_; }
  std::unique_ptr<ByteCursor> OpenCursor() const override;
  void Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const override;

 private:
  friend class TiledCursor;

  // A row-major range of elements is a few boxes: the rest of a row, whole rows, the start of a
  // row. Calls visit(corner, extents, elements before it in the range) for each.
  template <class Visit>
  void ForEachBox(std::int64_t first, std::int64_t count, const Visit& visit) const {
    Shape corner(shape_.size());
    Shape extents(shape_.size());
    for (std::int64_t done = 0; done < count;) {
      const std::int64_t at = first + done;
      std::size_t cut = 0;
      while (at % strides_[cut] != 0 || strides_[cut] > count - done) ++cut;
      for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
        corner[axis] = at / strides_[axis] % shape_[axis];
        extents[axis] = axis < cut ? 1 : shape_[axis];
      }
      extents[cut] = std::min(shape_[cut] - corner[cut], (count - done) / strides_[cut]);
      visit(corner, extents, done);
      done += extents[cut] * strides_[cut];
    }
  }

  std::optional<TileOverlap> OverlapOf(const Tile& tile, const Shape& corner,
                                       const Shape& extents) const {
    const std::int64_t width = element_bytes_;
    TileOverlap overlap = {Box{width, {}}, tile.layout.offset * width, 0};
    for (std::size_t axis = 0; axis < corner.size(); ++axis) {
      const std::int64_t begin = std::max(corner[axis], tile.corner[axis]);
      const std::int64_t end =
          std::min(corner[axis] + extents[axis], tile.corner[axis] + tile.shape[axis]);
      if (begin >= end) return std::nullopt;
      // The stride of an axis of one element means nothing, and may be anything.
      const std::int64_t stride = tile.shape[axis] > 1 ? tile.layout.strides[axis] * width : 0;
      overlap.box.axes.push_back({end - begin, stride, strides_[axis] * width});
      overlap.from += (begin - tile.corner[axis]) * stride;
      overlap.to += (begin - corner[axis]) * strides_[axis] * width;
    }
    return overlap;
  }

  std::int64_t element_bytes_;
  Shape shape_;
  std::vector<std::int64_t> strides_;
  std::vector<Tile> tiles_;
  std::int64_t band_bytes_ = 0;
  ReadPattern pattern_;
  Nesting nesting_;
};

class TiledCursor final : public ByteCursor {
 public:
  explicit TiledCursor(const TiledSource& source)
      : source_(source), cursors_(source.tiles_.size()) {}

  void Read(std::int64_t offset, std::span<std::byte> out) override {
    // A lone small read is a sample, and the rest of its band would go unused.
    const bool is_sample = offset != expected_offset_ && out.size() < (16U << 10);
    expected_offset_ = offset + std::ssize(out);
    while (!out.empty()) {
      if (offset < band_offset_ || offset >= band_offset_ + std::ssize(band_)) {
        if (is_sample || std::ssize(out) >= source_.band_bytes_) return ReadRange(offset, out);
        FillBand(offset);
      }
      const std::span<const std::byte> held = band_.subspan(offset - band_offset_);
      const std::size_t count = std::min(held.size(), out.size());
      std::copy_n(held.data(), count, out.data());
      out = out.subspan(count);
      offset += static_cast<std::int64_t>(count);
    }
  }

 private:
  // Bands end where the chunk loop's tasks do, rounded out to whole rows: a part of a row would
  // cost as many reads as all the others together.
  void FillBand(std::int64_t offset) {
    const std::int64_t window = source_.band_bytes_;
    std::int64_t row = source_.element_bytes_;
    for (const std::int64_t stride : source_.strides_) {
      const std::int64_t bytes = stride * source_.element_bytes_;
      if (bytes <= window / 8) row = std::max(row, bytes);
    }
    const std::int64_t begin = offset - offset % row;
    const std::int64_t window_end = (offset / window + 1) * window;
    const std::int64_t end = std::min((window_end + row - 1) / row * row, source_.size());
    band_ = {};
    const std::span<std::byte> band =
        band_buffer_.Reserve(std::min(window + 2 * row, source_.size())).first(end - begin);
    ReadRange(begin, band);
    band_offset_ = begin;
    band_ = band;
  }

  void ReadRange(std::int64_t offset, std::span<std::byte> out) {
    const std::int64_t width = source_.element_bytes_;
    source_.ForEachBox(offset / width, std::ssize(out) / width,
                       [&](const Shape& corner, const Shape& extents, std::int64_t skipped) {
                         for (std::size_t tile = 0; tile < cursors_.size(); ++tile) {
                           CopyOverlap(tile, corner, extents, out.data() + skipped * width);
                         }
                       });
  }

  void CopyOverlap(std::size_t index, const Shape& corner, const Shape& extents, std::byte* to) {
    const Tile& tile = source_.tiles_[index];
    std::optional<TileOverlap> overlap = source_.OverlapOf(tile, corner, extents);
    if (!overlap) return ReleaseIfPassed(index, corner);
    std::unique_ptr<ByteCursor>& cursor = cursors_[index];
    if (!cursor) cursor = tile.layout.storage->OpenCursor();
    CopyBox(*cursor, overlap->from, std::move(overlap->box), to + overlap->to, staging_);
  }

  void ReleaseIfPassed(std::size_t index, const Shape& corner) {
    const Tile& tile = source_.tiles_[index];
    if (corner[0] >= tile.corner[0] + tile.shape[0]) cursors_[index].reset();
  }

  const TiledSource& source_;
  std::vector<std::unique_ptr<ByteCursor>> cursors_;  // One for each tile, opened on demand.
  ScratchBuffer staging_;
  ScratchBuffer band_buffer_;
  std::span<const std::byte> band_;
  std::int64_t band_offset_ = 0;
  std::int64_t expected_offset_ = -1;
};

std::unique_ptr<ByteCursor> TiledSource::OpenCursor() const {
  return std::make_unique<TiledCursor>(*this);
}

void TiledSource::Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const {
  // A cursor gathers a whole band as soon as it is asked for a part of one.
  const std::int64_t unit = std::max(band_bytes_, element_bytes_);
  const std::int64_t first = offset / unit * unit / element_bytes_;
  const std::int64_t end = std::min(size(), (offset + length + unit - 1) / unit * unit);
  ForEachBox(first, (end + element_bytes_ - 1) / element_bytes_ - first,
             [&](const Shape& corner, const Shape& extents, std::int64_t) {
               for (const Tile& tile : tiles_) {
                 if (std::optional<TileOverlap> overlap = OverlapOf(tile, corner, extents)) {
                   ForetellBox(*tile.layout.storage, overlap->from, std::move(overlap->box),
                               forecast);
                 }
               }
             });
}

// Many narrow tiles that differ only along `axis`, and leave no gap there, become one.
std::vector<Tile> JoinSlivers(std::int64_t element_bytes, std::vector<Tile> tiles,
                              std::size_t axis) {
  constexpr std::size_t kFewestSlivers = 9;
  constexpr std::int64_t kWidestSliver = 16 << 10;
  std::vector<Tile> joined;
  std::map<std::pair<Shape, Shape>, std::vector<Tile>> lines;
  for (Tile& tile : tiles) {
    auto key = std::pair(tile.corner, tile.shape);
    key.first[axis] = key.second[axis] = 0;
    lines[key].push_back(std::move(tile));
  }
  for (auto& [key, line] : lines) {
    std::ranges::sort(line, {}, &Tile::corner);
    const std::int64_t rows =
        ProductOf({key.second.begin(), key.second.begin() + static_cast<std::ptrdiff_t>(axis)});
    Tile whole = {line[0].corner, key.second, {}};
    std::vector<Bytes> parts;
    for (const Tile& tile : line) {
      const std::int64_t bytes = ProductOf(tile.shape) * element_bytes;
      if (tile.corner[axis] != whole.corner[axis] + whole.shape[axis] ||
          bytes / rows > kWidestSliver || !IsRowMajor(tile.shape, tile.layout.strides)) {
        break;
      }
      whole.shape[axis] += tile.shape[axis];
      parts.push_back(Subrange(tile.layout.storage, tile.layout.offset * element_bytes, bytes));
    }
    if (parts.size() < std::max(line.size(), kFewestSlivers) || rows == 1) {
      std::ranges::move(line, std::back_inserter(joined));
      continue;
    }
    whole.layout = {SideBySide(rows, std::move(parts)), 0, RowMajorStrides(whole.shape)};
    joined.push_back(std::move(whole));
  }
  return joined;
}

}  // namespace

std::vector<std::int64_t> RowMajorStrides(const Shape& shape) {
  std::vector<std::int64_t> strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::int64_t{1},
                      std::multiplies());
  return strides;
}

bool IsRowMajor(const Shape& shape, const std::vector<std::int64_t>& strides) {
  std::int64_t expected = 1;
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] > 1 && strides[axis] != expected) return ProductOf(shape) == 0;
    expected *= shape[axis];
  }
  return true;
}

Bytes Gather(int element_bytes, const Shape& shape, StridedLayout layout) {
  return Assemble(element_bytes, shape, {Tile{Shape(shape.size()), shape, std::move(layout)}});
}

Bytes Assemble(int element_bytes, const Shape& shape, std::vector<Tile> tiles) {
  std::erase_if(tiles, [](const Tile& tile) { return ProductOf(tile.shape) == 0; });
  if (tiles.empty()) return OwnedBytes(std::vector<std::byte>());
  for (std::size_t axis = shape.size(); axis-- > 1 && tiles.size() > 1;)
    tiles = JoinSlivers(element_bytes, std::move(tiles), axis);
  if (StridedLayout& only = tiles[0].layout; tiles.size() == 1 && IsRowMajor(shape, only.strides)) {
    return Subrange(std::move(only.storage), only.offset * element_bytes,
                    ProductOf(shape) * element_bytes);
  }
  return std::make_shared<TiledSource>(element_bytes, shape, std::move(tiles));
}

}  // namespace ckptest::detail

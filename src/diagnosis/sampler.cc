#include "diagnosis/sampler.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "io/read_ahead.h"
#include "tensor/data.h"

namespace ckptest::detail {
namespace {

// These bound the memory and the time that compressed storage can cost.
constexpr std::int64_t kFirstWindowBytes = std::int64_t{16} << 20;
constexpr std::int64_t kInnerWindowBytes = std::int64_t{8} << 20;
constexpr std::int64_t kFarthestWindowStart = std::int64_t{28} << 20;

// Reading across a gap this small is cheaper than another system call.
constexpr std::int64_t kBridgedGapBytes = 8;

}  // namespace

Sampler::Sampler(Tensor tensor)
    : tensor_(std::move(tensor)), info_(&Info(tensor_.dtype())), storage_(BytesOf(tensor_)) {
  // A strided view's own cursor reads whole bands, so go to the storage behind it.
  if (const std::optional<StridedLayout>& layout = DataOf(tensor_).layout;
      layout && !tensor_.shape().empty()) {
    storage_ = layout->storage;
    extents_ = tensor_.shape();
    extents_.back() = extents_.back() * info_->values_per_element() / info_->block_values;
  }
  sequential_ = storage_->pattern().sequential;
  const std::int64_t limit = kFirstWindowBytes / info_->block_bytes * info_->block_bytes;
  window_ = {0, sequential_ ? std::min(storage_->size(), limit) : storage_->size()};
  cursor_ = storage_->OpenCursor();
}

Sampler::Sampler(Tensor tensor, std::int64_t around) : Sampler(std::move(tensor)) {
  const std::int64_t half = kInnerWindowBytes / 2 / info_->block_bytes * info_->block_bytes;
  const std::int64_t middle = StorageOffset(around);
  if (ReachesAll() || middle - half > kFarthestWindowStart) return;
  window_ = {std::max<std::int64_t>(0, middle - half), std::min(storage_->size(), middle + half)};
}

std::int64_t Sampler::StorageOffset(std::int64_t position) const {
  std::int64_t block = position / info_->block_values;
  if (extents_.empty()) return block * info_->block_bytes;
  const StridedLayout& layout = *DataOf(tensor_).layout;
  std::int64_t stored = layout.offset;
  for (std::size_t axis = extents_.size(); axis-- > 0; block /= extents_[axis]) {
    stored += block % extents_[axis] * layout.strides[axis];
  }
  return stored * info_->block_bytes;
}

bool Sampler::Reaches(std::int64_t position) const {
  return ReachesAll() || window_.contains(StorageOffset(position));
}

Stretch Sampler::reach() const {
  if (!extents_.empty()) return {0, tensor_.size()};
  return {window_.begin / info_->block_bytes * info_->block_values,
          window_.end / info_->block_bytes * info_->block_values};
}

const std::byte* Sampler::Fetch(std::int64_t begin, std::int64_t end) {
  if (!sequential_) {
    buffer_.resize(end - begin);
    cursor_->Read(begin, buffer_);
    return buffer_.data();
  }
  const std::int64_t held = std::ssize(buffer_);
  if (end - window_.begin > held) {
    if (held > 0) buffer_.reserve(window_.length());
    buffer_.resize(end - window_.begin);
    cursor_->Read(window_.begin + held, std::span(buffer_).subspan(held));
  }
  return buffer_.data() + (begin - window_.begin);
}

std::vector<double> Sampler::At(std::span<const std::int64_t> positions) {
  struct Request {
    std::int64_t offset;
    std::size_t index;
  };
  std::vector<Request> requests(positions.size());
  for (std::size_t i = 0; i < positions.size(); ++i) requests[i] = {StorageOffset(positions[i]), i};
  std::ranges::sort(requests, {}, &Request::offset);

  const auto apart = [&](const Request& left, const Request& right) {
    return right.offset - left.offset > info_->block_bytes + kBridgedGapBytes;
  };
  std::vector<std::span<const Request>> runs;
  for (auto next = requests.begin(); next != requests.end(); next += std::ssize(runs.back())) {
    const auto last = std::min(std::adjacent_find(next, requests.end(), apart), requests.end() - 1);
    runs.emplace_back(next, last + 1);
  }
  const auto end_of = [&](std::size_t run) { return runs[run].back().offset + info_->block_bytes; };
  ReadAhead ahead(sequential_ ? 0 : runs.size(), [&](std::size_t run, Forecast& forecast) {
    storage_->Foretell(runs[run][0].offset, end_of(run) - runs[run][0].offset, forecast);
  });

  std::vector<double> values(positions.size());
  std::array<double, kMaxBlockValues> block;
  std::int64_t decoded = -1;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    const std::int64_t begin = runs[run][0].offset;
    const std::byte* bytes = nullptr;
    ahead.Run(run, [&] { bytes = Fetch(begin, end_of(run)); });
    for (const auto& [offset, index] : runs[run]) {
      if (std::exchange(decoded, offset) != offset) {
        Decode(info_->dtype, bytes + (offset - begin), std::span(block).first(info_->block_values));
      }
      values[index] = block[positions[index] % info_->block_values];
    }
  }
  return values;
}

Sample Sample::Part(std::size_t first, std::size_t count) const {
  const std::size_t end = std::min(size(), first + count);
  const auto cut = [&](const auto& all) {
    return std::vector(all.begin() + first, all.begin() + end);
  };
  return {cut(positions), cut(actual), cut(reference)};
}

Stretch PairSampler::reach() const {
  const std::int64_t begin = std::max(actual.reach().begin, reference.reach().begin);
  return {begin, std::max(begin, std::min(actual.reach().end, reference.reach().end))};
}

Sample PairSampler::At(Positions positions) {
  std::erase_if(positions, [&](std::int64_t position) { return !Reaches(position); });
  Sample sample = {{}, actual.At(positions), reference.At(positions)};
  sample.positions = std::move(positions);
  return sample;
}

std::int64_t Draw(std::uint64_t index, std::int64_t limit) {
  std::uint64_t bits = (index + 1) * 0x9E3779B97F4A7C15;
  bits = (bits ^ (bits >> 29)) * 0xBF58476D1CE4E5B9;
  return static_cast<std::int64_t>((bits ^ (bits >> 32)) % static_cast<std::uint64_t>(limit));
}

Positions EveryPosition(Stretch stretch) {
  Positions positions(stretch.length());
  std::iota(positions.begin(), positions.end(), stretch.begin);
  return positions;
}

Positions SpreadRuns(Stretch stretch, std::int64_t count, std::int64_t run) {
  const std::int64_t slots = stretch.length() / run;
  const std::int64_t runs = (count + run - 1) / run;
  if (runs >= slots) return EveryPosition(stretch);
  const auto boundary = [&](std::int64_t i) { return slots / runs * i + slots % runs * i / runs; };
  Positions positions;
  for (std::int64_t i = 0; i < runs; ++i) {
    const std::int64_t slot = boundary(i) + Draw(i, boundary(i + 1) - boundary(i));
    for (std::int64_t j = 0; j < run; ++j) positions.push_back(stretch.begin + slot * run + j);
  }
  return positions;
}

}  // namespace ckptest::detail

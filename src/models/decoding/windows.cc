#include "models/decoding/windows.h"

#include <algorithm>
#include <vector>

#include "models/decoding/kernels.h"
#include "tensor/data.h"

namespace ckptest::detail {
namespace {

// Scales may be stored transposed, and then each window costs a read for every column.
constexpr std::int64_t kFloatsAhead = 16 << 10;
constexpr std::int64_t kSlackBytes = 4 * kKernelSlack;

}  // namespace

ByteWindow::ByteWindow(const Tensor& tensor, std::int64_t read_ahead)
    : cursor_(BytesOf(tensor)->OpenCursor()),
      size_(BytesOf(tensor)->size()),
      block_bytes_(Info(tensor.dtype()).block_bytes),
      read_ahead_(read_ahead) {}

void ByteWindow::Fill(std::int64_t offset, std::int64_t length) {
  const bool moves_forward = offset >= begin_ && offset <= end_ + read_ahead_ / 4;
  const std::int64_t wanted = offset + (moves_forward ? std::max(length, read_ahead_) : length);
  const std::int64_t begin = offset - offset % block_bytes_;
  const std::int64_t end =
      std::min(size_, (wanted + block_bytes_ - 1) / block_bytes_ * block_bytes_);
  const std::int64_t room = std::max(end - begin, std::min(size_, read_ahead_ + 2 * block_bytes_));

  // What is held already is kept, since going back would restart a compressed source.
  const std::int64_t kept = begin >= begin_ && begin < end_ ? end_ - begin : 0;
  const std::vector<std::byte> overlap(kept > 0 ? held_ + (begin - begin_) : held_,
                                       kept > 0 ? held_ + (end_ - begin_) : held_);
  begin_ = end_ = 0;
  const std::span<std::byte> buffer = buffer_.Reserve(room + kSlackBytes);
  std::ranges::copy(overlap, buffer.begin());
  cursor_->Read(begin + kept, buffer.subspan(kept, end - begin - kept));
  held_ = buffer.data();
  begin_ = begin;
  end_ = end;
}

FloatWindow::FloatWindow(const Tensor& tensor)
    : info_(Info(tensor.dtype())), bytes_(tensor, info_.BytesOf(kFloatsAhead)) {}

void FloatWindow::Fill(std::int64_t first, std::int64_t count) {
  begin_ = end_ = 0;
  const std::span<const std::byte> stored = bytes_.At(info_.BytesOf(first), info_.BytesOf(count));
  const std::size_t size = stored.size() / info_.block_bytes;
  if (info_.dtype == DType::kF32) {
    held_ = reinterpret_cast<const float*>(stored.data());
  } else {
    auto* const values =
        reinterpret_cast<float*>(buffer_.Reserve(size * sizeof(float) + kSlackBytes).data());
    if (info_.to_float != nullptr) {
      Decode(info_.dtype, stored.data(), std::span(values, size));
    } else {
      std::vector<double> wide(size);
      Decode(info_.dtype, stored.data(), std::span(wide));
      std::ranges::transform(wide, values, [](double value) { return static_cast<float>(value); });
    }
    held_ = values;
  }
  begin_ = first;
  end_ = first + static_cast<std::int64_t>(size);
}

}  // namespace ckptest::detail

// Reusable memory for one thread: aligned for SIMD, and never initialised.
#pragma once

#include <cstddef>
#include <memory>
#include <new>
#include <span>

namespace ckptest::detail {

class ScratchBuffer {
 public:
  // Growing discards the contents.
  std::span<std::byte> Reserve(std::size_t size) {
    if (size > capacity_) {
      bytes_.reset();
      capacity_ = 0;
      bytes_.reset(static_cast<std::byte*>(::operator new(size, kAlignment)));
      capacity_ = size;
    }
    return {bytes_.get(), size};
  }

 private:
  static constexpr std::align_val_t kAlignment{64};

  struct Free {
    void operator()(std::byte* bytes) const { ::operator delete(bytes, kAlignment); }
  };

  std::unique_ptr<std::byte, Free> bytes_;
  std::size_t capacity_ = 0;
};

}  // namespace ckptest::detail

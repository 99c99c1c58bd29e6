// Reusable memory for one thread: aligned for SIMD, and never initialised.
#pragma once

#include <cstddef>
#include <memory>
#include <span>

namespace ckptest::detail {

class ScratchBuffer {
 public:
  // Growing discards the contents.
  std::span<std::byte> Reserve(std::size_t size) {
    if (size > bytes_.get_deleter().capacity || !bytes_) Grow(size);
    return {bytes_.get(), size};
  }

 private:
  struct Free {
    std::size_t capacity;
    void operator()(std::byte* bytes) const;
  };

  void Grow(std::size_t size);

  std::unique_ptr<std::byte, Free> bytes_{nullptr, Free{0}};
};

}  // namespace ckptest::detail

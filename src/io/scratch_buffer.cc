#include "io/scratch_buffer.h"

#include <sys/mman.h>

#include <new>

namespace ckptest::detail {
namespace {

constexpr std::align_val_t kScratchAlignment{64};

// From this size on a buffer is mapped. malloc would keep freed ones and seldom use them again, and
// a transposition into small pages misses the TLB on every row.
constexpr std::size_t kHugePageBytes = 2 << 20;

std::byte* MapHugePages(std::size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
#ifdef __linux__
  madvise(pages, size, MADV_HUGEPAGE);
#endif
  return static_cast<std::byte*>(pages);
}

}  // namespace

void ScratchBuffer::Free::operator()(std::byte* bytes) const {
  if (capacity < kHugePageBytes) return ::operator delete(bytes, kScratchAlignment);
  munmap(bytes, capacity);
}

void ScratchBuffer::Grow(std::size_t size) {
  bytes_.reset();
  if (size < kHugePageBytes) {
    bytes_ = {static_cast<std::byte*>(::operator new(size, kScratchAlignment)), Free{size}};
    return;
  }
  const std::size_t whole_pages = (size + kHugePageBytes - 1) / kHugePageBytes * kHugePageBytes;
  bytes_ = {MapHugePages(whole_pages), Free{whole_pages}};
}

}  // namespace ckptest::detail

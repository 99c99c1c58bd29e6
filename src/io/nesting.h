// What it costs to read a stack of lazy views. A loop can build one that would overflow the stack,
// or that doubles at each turn; it is refused as it is built, before anything is read.
#pragma once

#include <cstdint>

namespace ckptest::detail {

// Of views on views, and of MapTensors callbacks behind one tensor.
inline constexpr int kLongestChain = 4096;

struct Nesting {
  int depth = 0;
  // About what one cursor holds, with all the cursors that it opens. A view that is reached in two
  // ways counts twice, as it is computed twice.
  std::int64_t cursor_bytes = 0;

  // For a view that reads both of its inputs, and for one that reads one or the other.
  static Nesting Both(Nesting left, Nesting right);
  static Nesting Either(Nesting left, Nesting right);

  // With one more view on top, which has buffers of this size. Throws as RefuseChain does.
  Nesting UnderView(std::int64_t buffer_bytes) const;
};

// Throws the UsageError that advises InMemory().
[[noreturn]] void RefuseChain();

}  // namespace ckptest::detail

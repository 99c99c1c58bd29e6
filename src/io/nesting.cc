#include "io/nesting.h"

#include <algorithm>

#include "ckptest/error.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kMostCursorBytes = 512 << 20;
constexpr std::int64_t kBareCursorBytes = 8 << 10;

}  // namespace

Nesting Nesting::Both(Nesting left, Nesting right) {
  return {std::max(left.depth, right.depth), left.cursor_bytes + right.cursor_bytes};
}

Nesting Nesting::Either(Nesting left, Nesting right) {
  return {std::max(left.depth, right.depth), std::max(left.cursor_bytes, right.cursor_bytes)};
}

Nesting Nesting::UnderView(std::int64_t buffer_bytes) const {
  const Nesting above = {depth + 1, cursor_bytes + kBareCursorBytes + buffer_bytes};
  if (above.depth > kLongestChain || above.cursor_bytes > kMostCursorBytes) RefuseChain();
  return above;
}

void RefuseChain() {
  throw UsageError(
      "this chain of lazy views is too long, or computes its earlier steps too many times over. "
      "InMemory() computes a value once and keeps it, as in w = (w - 0.1 * w).InMemory()");
}

}  // namespace ckptest::detail

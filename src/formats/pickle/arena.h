// The memory behind a pickle's values. It is freed all at once, so cycles leak nothing and deep
// nesting needs no recursion, and it is counted, so no pickle can take more than its limit.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "ckptest/checkpoint.h"
#include "formats/pickle/value.h"
#include "io/region.h"

namespace ckptest::detail::pickle {

// Past the limit, each of these throws an ArtifactError about `source`.
class Arena {
 public:
  Arena(Region source, const OpenOptions& options);

  Value NewString(Kind kind, std::string_view text);
  Value NewTuple(std::span<const Value> items);
  Value NewContainer(Kind kind);
  Value NewObject(Kind kind, Object object);

  // Counts memory that is held elsewhere.
  void Charge(std::size_t bytes);

  // Makes room for `more` items.
  template <class T>
  void Reserve(std::vector<T>& items, std::size_t more) {
    const std::size_t old_capacity = items.capacity();
    if (items.size() + more <= old_capacity) return;
    const std::size_t capacity = std::max(items.size() + more, 2 * old_capacity);
    Charge(capacity * sizeof(T));
    items.reserve(capacity);
    used_ -= static_cast<std::int64_t>(old_capacity * sizeof(T));
  }

 private:
  void* Allocate(std::size_t bytes);

  Region source_;
  std::int64_t limit_;
  std::int64_t used_ = 0;
  std::uint32_t objects_ = 0;
  std::vector<std::unique_ptr<std::byte[]>> blocks_;
  std::span<std::byte> free_;
  std::deque<std::vector<Value>> containers_;
};

}  // namespace ckptest::detail::pickle

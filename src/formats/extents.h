// Checks of the byte ranges that a header gives its tensors.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "io/file.h"

namespace ckptest::detail {

// Larger than any file, and small enough that a few can be added without overflow.
inline constexpr std::int64_t kAbsurdOffset = std::int64_t{1} << 60;

// The bytes [begin, end) of a file.
struct Extent {
  std::string_view tensor;
  std::int64_t begin;
  std::int64_t end;
};

// Drops the empty extents and sorts the rest by position. Throws ArtifactError if two overlap, or
// if the file ends early: then it says by how many bytes, and which tensors are incomplete.
void SortAndCheckExtents(const File& file, std::vector<Extent>& extents);

}  // namespace ckptest::detail

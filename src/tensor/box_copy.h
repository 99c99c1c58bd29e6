// Copies a strided box out of a ByteSource with few, large reads, in storage order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "io/byte_source.h"
#include "io/scratch_buffer.h"

namespace ckptest::detail {

// Strides are in bytes.
struct BoxAxis {
  std::int64_t extent;
  std::int64_t from_stride;
  std::int64_t to_stride;
};

struct Box {
  std::int64_t element_bytes;
  std::vector<BoxAxis> axes;
};

// The box's first element is at `offset` in the source, and goes to `out`.
void CopyBox(ByteCursor& source, std::int64_t offset, Box box, std::byte* out,
             ScratchBuffer& staging);

// Foretells what CopyBox will read.
void ForetellBox(const ByteSource& source, std::int64_t offset, Box box, Forecast& forecast);

}  // namespace ckptest::detail

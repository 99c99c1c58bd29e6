// Where bytes come from. A file range, a buffer, a compressed member, a strided view and a computed
// tensor are all ByteSources, and they stack:
//
//   const Bytes payload = Subrange(File::Open(path), offset, length);
//   payload->OpenCursor()->Read(0, buffer);
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/nesting.h"

namespace ckptest::detail {

// One thread's position in a source. It may buffer, and must not outlive its source.
class ByteCursor {
 public:
  virtual ~ByteCursor() = default;

  // Fills `out` from `offset`, or throws. The range lies within the source; in a tensor's bytes it
  // is a whole number of the dtype's blocks. Any order of reads works, and forward is fastest.
  virtual void Read(std::int64_t offset, std::span<std::byte> out) = 0;
};

// How a source likes to be read.
struct ReadPattern {
  // A cursor should be given aligned ranges of this many bytes, a power of two. 0: any will do.
  std::int64_t task_bytes = 0;
  // Seeking costs as much as reading up to there, so one cursor should read all of it.
  bool sequential = false;
};

// Immutable, and shared between threads.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  virtual std::int64_t size() const = 0;
  virtual std::unique_ptr<ByteCursor> OpenCursor() const = 0;
  virtual ReadPattern pattern() const { return {}; }
  virtual Nesting nesting() const { return {}; }  // A view on views overrides it.
};

using Bytes = std::shared_ptr<const ByteSource>;

Bytes OwnedBytes(std::vector<std::byte> bytes);
Bytes OwnedBytes(std::vector<double> values);
Bytes BorrowedBytes(std::span<const std::byte> bytes);

// The caller has checked that the range lies within `source`.
Bytes Subrange(Bytes source, std::int64_t offset, std::int64_t length);

// A copy of a range whose length the caller has checked against the source and the limits.
std::string ReadString(const ByteSource& source, std::int64_t offset, std::int64_t length);

}  // namespace ckptest::detail

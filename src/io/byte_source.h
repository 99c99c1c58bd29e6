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

class DistantFile;

// Bytes that will be read from a file for which it pays to ask early. See io/read_ahead.h.
struct WantedRange {
  const DistantFile* file;
  std::int64_t begin;
  std::int64_t end;
};

using Forecast = std::vector<WantedRange>;

class ByteSource;

// Where a source begins in the one that it is a plain range of, which may be itself.
struct Base {
  const ByteSource* source = nullptr;
  std::int64_t offset = 0;

  auto operator<=>(const Base&) const = default;
};

// Immutable, and shared between threads.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  virtual std::int64_t size() const = 0;
  virtual std::unique_ptr<ByteCursor> OpenCursor() const = 0;
  virtual Base base() const { return {this}; }
  virtual ReadPattern pattern() const { return {}; }
  virtual Nesting nesting() const { return {}; }  // A view on views overrides it.

  // Adds what reading this range, which is not empty, will take from distant files. A view passes
  // the question on to its sources. A wrong answer costs time, and never changes what is read.
  virtual void Foretell(std::int64_t /*offset*/, std::int64_t /*length*/, Forecast&) const {}
};

using Bytes = std::shared_ptr<const ByteSource>;

Bytes OwnedBytes(std::vector<std::byte> bytes);
Bytes OwnedBytes(std::vector<double> values);
Bytes BorrowedBytes(std::span<const std::byte> bytes);

// The caller has checked that the range lies within `source`.
Bytes Subrange(Bytes source, std::int64_t offset, std::int64_t length);

// Foretell for a view that reads `source` at an even pace, as a cast does: the range is of `view`.
void ForetellShare(const ByteSource& source, const ByteSource& view, std::int64_t offset,
                   std::int64_t length, Forecast& forecast);

// A copy of a range whose length the caller has checked against the source and the limits.
std::string ReadString(const ByteSource& source, std::int64_t offset, std::int64_t length);

}  // namespace ckptest::detail

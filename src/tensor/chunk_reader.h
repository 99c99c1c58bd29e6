// One thread's reading of several tensors in step. What they have in common is read once: a tensor
// that is listed twice, and one that a formula in the list is computed from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "io/byte_source.h"
#include "io/scratch_buffer.h"
#include "tensor/formula.h"

namespace ckptest::detail {

// What to read, and what to compute from it. It must not outlive the operands.
class ReadList {
 public:
  // Gives the operand's place, which is the same each time.
  std::size_t Add(Operand operand);
  bool Contains(Operand operand) const;

  // What ChunkReader::Read will want of distant files for these values.
  void Foretell(std::int64_t first, std::int64_t count, Forecast& forecast) const;

 private:
  friend class ChunkReader;

  struct Item {
    Operand operand;
    std::unique_ptr<const FormulaProgram> program = {};  // Null if it is read through a cursor.
    std::vector<std::size_t> leaves = {};                // The places of the program's leaves.
  };

  std::vector<Item> items_;  // A formula comes after its leaves.
};

class ChunkReader {
 public:
  // Every list must outlive the reader, which keeps a cursor for as long as it is of use: one
  // serves all the tensors of a file.
  void Open(const ReadList& list);

  // Reads the same whole blocks of every operand. They last until the next call.
  void Read(std::int64_t first, std::int64_t count);

  // Whole blocks of what was read, counted from its start, which is on a 64-byte boundary.
  std::span<const std::byte> BytesAt(std::size_t place, std::int64_t first,
                                     std::int64_t count) const;

 private:
  struct Slot {
    const ByteSource* source = nullptr;
    std::unique_ptr<ByteCursor> cursor;
    ScratchBuffer buffer;
    std::span<std::byte> bytes;
  };

  const ReadList* list_ = nullptr;
  std::vector<Slot> slots_;
  std::vector<const std::byte*> leaf_bytes_;
  ScratchBuffer scratch_;
};

}  // namespace ckptest::detail

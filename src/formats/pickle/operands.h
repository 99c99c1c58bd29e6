// Reads opcodes, and the literals that follow them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "ckptest/checkpoint.h"
#include "formats/pickle/arena.h"
#include "formats/pickle/opcodes.h"
#include "formats/pickle/value.h"
#include "io/region.h"

namespace ckptest::detail::pickle {

class OperandReader {
 public:
  OperandReader(const Region& source, Arena& arena, const OpenOptions& options);

  std::int64_t position() const { return position_; }

  Opcode NextOpcode() {
    opcode_position_ = position_;
    return static_cast<Opcode>(Take(1)[0]);
  }
  std::uint64_t Unsigned(int bytes) { return LittleEndianValue(Take(bytes)); }
  std::string Line();  // A name or a number, which is short.

  // These are written as a line of text.
  std::size_t DecimalIndex();
  Value DecimalInt();
  Value DecimalFloat();
  Value EscapedUnicode();
  Value QuotedString();
  Value TupleText();

  Value Long(int length_bytes);
  Value Float();
  Value String(Kind kind, int length_bytes);  // Of kText or kBytes.

  // Throws an ArtifactError about the current opcode.
  [[noreturn]] void Fail(std::string_view cause) const;

 private:
  std::string LineOfAtMost(std::size_t bytes);
  std::string LongLine() { return LineOfAtMost(static_cast<std::size_t>(end_)); }
  Value IntegerOf(std::string_view digits);

  std::int64_t Skip(std::uint64_t bytes) {
    if (bytes > static_cast<std::uint64_t>(end_ - position_)) FailAtEnd(bytes);
    position_ += static_cast<std::int64_t>(bytes);
    return position_ - static_cast<std::int64_t>(bytes);
  }
  std::string_view Take(std::uint64_t bytes) {
    return reader_.View(Skip(bytes), static_cast<std::int64_t>(bytes));
  }
  [[noreturn]] void FailAtEnd(std::uint64_t wanted) const;

  RegionReader reader_;
  Arena& arena_;
  std::int64_t end_;  // Of the source, or of what the limit allows.
  std::int64_t position_ = 0;
  std::int64_t opcode_position_ = 0;
};

}  // namespace ckptest::detail::pickle

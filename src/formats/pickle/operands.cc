#include "formats/pickle/operands.h"

#include <algorithm>
#include <bit>

#include "formats/limits.h"
#include "formats/pickle/pickle.h"
#include "text/text.h"

namespace ckptest::detail::pickle {
namespace {

constexpr std::int64_t kPickleReadAhead = 16 << 10;
// Enough for the 128-bit state of NumPy's generators. Longer numbers are kept as bytes.
constexpr std::uint64_t kMaxBigIntBytes = 17;

// Of little-endian two's complement.
std::string BigIntText(std::string bytes) {
  const bool negative = (bytes.back() & 0x80) != 0;
  if (negative) {
    int carry = 1;
    for (char& byte : bytes) {
      carry += static_cast<unsigned char>(~byte);
      byte = static_cast<char>(carry);
      carry >>= 8;
    }
  }
  std::string digits;
  do {
    int remainder = 0;
    for (auto byte = bytes.rbegin(); byte != bytes.rend(); ++byte) {
      remainder = remainder << 8 | static_cast<unsigned char>(*byte);
      *byte = static_cast<char>(remainder / 10);
      remainder %= 10;
    }
    digits += static_cast<char>('0' + remainder);
    bytes.erase(bytes.find_last_not_of('\0') + 1);
  } while (!bytes.empty());
  if (negative) digits += '-';
  return {digits.rbegin(), digits.rend()};
}

}  // namespace

OperandReader::OperandReader(const Region& source, Arena& arena, const OpenOptions& options)
    : reader_(source, kPickleReadAhead),
      arena_(arena),
      end_(std::clamp<std::int64_t>(options.max_header_bytes, 0, source.size())) {}

Value OperandReader::Long(int length_bytes) {
  const std::uint64_t length = Unsigned(length_bytes);
  if (length == 0) return Value::Int(0);
  if (length > kMaxBigIntBytes) return Value::LongString(Kind::kLongBytes, Skip(length), length);
  const std::string_view bytes = Take(length);
  if (length > 8) return arena_.NewString(Kind::kBigInt, BigIntText(std::string(bytes)));
  const std::uint64_t unused_bits = 64 - 8 * length;
  return Value::Int(static_cast<std::int64_t>(LittleEndianValue(bytes) << unused_bits) >>
                    unused_bits);
}

Value OperandReader::Float() {
  return Value::Float(std::bit_cast<double>(__builtin_bswap64(Unsigned(8))));
}

Value OperandReader::String(Kind kind, int length_bytes) {
  const std::uint64_t length = Unsigned(length_bytes);
  if (length <= kMaxHeldStringBytes) return arena_.NewString(kind, Take(length));
  return Value::LongString(kind == Kind::kText ? Kind::kLongText : Kind::kLongBytes, Skip(length),
                           length);
}

void OperandReader::Fail(std::string_view cause) const {
  reader_.region().Fail(
      Cat("the pickle is damaged at its byte ", Count(opcode_position_), ": ", cause));
}

void OperandReader::FailAtEnd(std::uint64_t wanted) const {
  const Region& source = reader_.region();
  if (wanted > static_cast<std::uint64_t>(source.size() - position_)) {
    source.Fail(Cat("truncated: the pickle stops after ", Count(source.size(), "byte"),
                    ", before its end"));
  }
  ThrowOverLimit(source, Cat("the pickle is over the limit of ", Count(end_, "byte")),
                 kMaxHeaderBytes);
}

}  // namespace ckptest::detail::pickle

#include "formats/onnx/wire.h"

#include <algorithm>
#include <utility>

#include "formats/extents.h"
#include "formats/limits.h"
#include "text/text.h"

namespace ckptest::detail {

WireReader::WireReader(const FilePtr& file, const OpenOptions& options)
    : reader_(Region::Whole(file), 4096), options_(options), size_(file->size()) {}

WireField WireReader::NextField(WireRange& rest) {
  const std::int64_t start = rest.begin;
  const std::uint64_t tag = NextNumber(rest);
  const std::uint64_t type = tag & 7;
  if (tag >> 3 == 0 || (type > 2 && type != 5)) RefuseAsDamaged(start, "no field starts there");
  WireField field = {tag >> 3, static_cast<WireType>(type), rest};
  if (field.type == WireType::kBytes) {
    const std::uint64_t length = NextNumber(rest);
    if (std::cmp_greater(length, rest.size())) RefuseOverrun(rest, length);
    field.content.begin = rest.begin;
    rest.begin += static_cast<std::int64_t>(length);
  } else {
    NextNumber(rest, field.type);
  }
  field.content.end = rest.begin;
  return field;
}

std::uint64_t WireReader::NextNumber(WireRange& rest, WireType type) {
  if (type != WireType::kVarint) {
    const int width = type == WireType::kFixed32 ? 4 : 8;
    if (rest.size() < width) RefuseOverrun(rest, width);
    return LittleEndianValue(reader_.View(std::exchange(rest.begin, rest.begin + width), width));
  }
  constexpr std::int64_t kLongest = 10;
  const std::string_view bytes = reader_.View(rest.begin, std::min(kLongest, rest.size()));
  std::uint64_t value = 0;
  for (std::int64_t i = 0; i < std::ssize(bytes); ++i) {
    const std::uint64_t byte = static_cast<unsigned char>(bytes[i]);
    value |= (byte & 0x7F) << (7 * i);
    if (byte >= 0x80) continue;
    rest.begin += i + 1;
    return value;
  }
  if (std::ssize(bytes) < kLongest) RefuseOverrun(rest, bytes.size() + 1);
  RefuseAsDamaged(rest.begin, "a number has no end");
}

WireRange WireReader::Content(const WireField& field, WireType type) const {
  if (field.type == type) return field.content;
  RefuseAsDamaged(field.content.begin, Cat("field ", field.number, " is of the wrong type"));
}

std::int64_t WireReader::Integer(const WireField& field) {
  WireRange content = Content(field, WireType::kVarint);
  return static_cast<std::int64_t>(NextNumber(content));
}

std::string WireReader::Text(const WireField& field) {
  const WireRange content = Content(field);
  Charge(sizeof(std::string) + content.size());
  return std::string(reader_.View(content.begin, content.size()));
}

void WireReader::Charge(std::uint64_t bytes) {
  RequireWithinLimit(region().file->path(), "the size in bytes of the graph without its values",
                     charged_ += bytes, options_, kMaxHeaderBytes);
}

void WireReader::RefuseAsDamaged(std::int64_t offset, std::string_view cause) const {
  region().Fail(Cat("the ONNX model is damaged at offset ", offset, ": ", cause));
}

void WireReader::RefuseOverrun(const WireRange& rest, std::uint64_t needed) const {
  if (rest.end < size_ || std::cmp_greater(needed, kAbsurdOffset)) {
    RefuseAsDamaged(rest.begin, "a field runs past the end of the message that holds it");
  }
  const std::int64_t end = rest.begin + static_cast<std::int64_t>(needed);
  region().Fail(Cat("truncated: ", Count(end - size_, "byte"), " short of ", end,
                    ", where the field at offset ", rest.begin, " ends"));
}

WirePair ReadWirePair(WireReader& wire, const WireField& field) {
  WirePair pair;
  wire.ForEach(wire.Content(field), [&](const WireField& part) {
    if (part.number == 1) pair.key = wire.Text(part);
    if (part.number == 2) pair.value = wire.Text(part);
  });
  return pair;
}

}  // namespace ckptest::detail

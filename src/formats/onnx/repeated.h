// The numbers of a repeated field, which may be packed into one run or several, or have a tag each.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "formats/onnx/wire.h"

namespace ckptest::detail {

struct RepeatedField {
  WireRange message = {};
  std::uint64_t number = 0;
  WireType type = WireType::kVarint;  // Of one number.
  // Bounds on the count. They differ for packed varints, which only reading can count.
  std::int64_t fewest = 0;
  std::int64_t most = 0;
  std::optional<WireRange> only_run = {};

  // Notes one occurrence of the field, and reads none of its numbers.
  void Add(const WireReader& wire, const WireField& field);

  // Reads them, if that is what makes the bounds meet.
  void CountExactly(WireReader& wire);
};

// The low `width` bytes of each of `count` numbers. Reading the last throws ArtifactError, which
// starts with `what`, if the field holds fewer or more.
Bytes RepeatedBytes(const FilePtr& file, const RepeatedField& field, std::int64_t count, int width,
                    std::string what);

// A byte for each of `count` integers of 2 or 4 bits, which are packed from the low bits up.
Bytes WidenedIntegers(Bytes packed, std::int64_t count, int bits, bool is_signed);

}  // namespace ckptest::detail

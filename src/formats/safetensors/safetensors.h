// safetensors: a u64 length, that many bytes of JSON, then the tensors' bytes with no gaps.
#pragma once

#include <cstdint>
#include <string_view>

#include "formats/index.h"

namespace ckptest::detail {

inline constexpr Format kSafetensorsFormat = {"safetensors"};

bool StartsAsSafetensors(std::string_view head);
// True also if the length is absurd, which the reader can then say.
bool ResemblesSafetensors(std::string_view head);

Index ReadSafetensors(const FilePtr& file, const OpenOptions& options);
// An image that fills `file` from `offset` to its end, as DCP can append one.
Index ReadSafetensorsAt(const FilePtr& file, std::int64_t offset, const OpenOptions& options);

}  // namespace ckptest::detail

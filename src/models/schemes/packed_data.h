// Packed codes, exponent bytes and indices are not numbers: six of a GPTQ word's eight weights can
// change while the I32 moves by 0.2%. So no tolerance applies to them. Nothing here reads a value
// or a configuration.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "ckptest/checkpoint.h"
#include "text/voice.h"

namespace ckptest::detail {

// Whether `tensor`, which is checkpoint.at(name), is such data. Its neighbours in its file count
// too, so a view cannot disguise it. FP8 and INT8 with one value to a byte are numbers.
bool IsPackedData(const Checkpoint& checkpoint, std::string_view name, const Tensor& tensor);

inline constexpr std::string_view kPackedDataDiffers = "packed data differs";

// "no tolerance applies to packed data; to dequantise it, ..."
std::string PackedDataAdvice(Voice voice);

// A Line that advises dequantising, if one side has a scheme's tensors and the other has none of
// their kind. Else nothing: one lost scale among many is a fault that dequantising would not mend.
std::string OneSidedSchemeLine(const Checkpoint& left, const Checkpoint& right, Voice voice);

// The same against a lock, which has only these names.
std::string OneSidedSchemeLine(const Checkpoint& checkpoint, std::span<const std::string> locked,
                               Voice voice);

}  // namespace ckptest::detail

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

// The same for a tensor on its own, which is known by the name that it has in its file.
bool IsPackedData(const Tensor& tensor);

// Whether `checkpoint` has companions or packed data of a kind that the `other` names lack
// altogether. One lost scale among many is another fault, which dequantising would not mend.
bool HasSchemeThatOtherLacks(const Checkpoint& checkpoint, std::span<const std::string> other);

inline constexpr std::string_view kPackedDataDiffers = "packed data differs";

// Lines that advise dequantising, each with its line break in front.
std::string PackedDataLine(Voice voice);
std::string PackedDataInLockLine(Voice voice);
std::string SchemeLine(Voice voice);

// SchemeLine, if either has a scheme that the other lacks. Else nothing.
std::string OneSidedSchemeLine(const Checkpoint& left, const Checkpoint& right, Voice voice);

}  // namespace ckptest::detail

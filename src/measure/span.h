// The parts of a tensor that are each held against the tolerance.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "ckptest/tensor.h"
#include "ckptest/tolerance.h"

namespace ckptest::detail {

struct Span {
  enum Kind : std::uint8_t { kWhole, kRow, kMatrix, kExpert };

  Kind kind = kWhole;
  std::uint32_t axes = 0;  // How many of the last axes one part takes up, unless it is the whole.
};

// What `over` asks for, or else the default: each expert of a stack whose name says experts, each
// matrix of a stack of large ones, and any other tensor whole. A tensor goes by `name`, and by the
// names that it and its reference have in their files.
Span SpanOf(std::optional<Over> over, std::string_view name, const Tensor& actual,
            const Tensor& reference);

}  // namespace ckptest::detail

// The fields of OpenOptions, as flags.
#pragma once

#include <cstdint>
#include <string_view>

#include "ckptest/checkpoint.h"

namespace ckptest::detail::cli {

struct Limit {
  std::int64_t OpenOptions::*field;
  std::string_view name;
  std::string_view flag;
  std::string_view help;
};

inline constexpr Limit kLimits[] = {
    {&OpenOptions::max_header_bytes, "max_header_bytes", "--max-header-bytes",
     "The size of a header, an index or a pickle"},
    {&OpenOptions::max_tensors, "max_tensors", "--max-tensors", "The number of tensors"},
    {&OpenOptions::max_rank, "max_rank", "--max-rank", "The axes of a tensor"},
    {&OpenOptions::max_nesting, "max_nesting", "--max-nesting", "The depth of containers"},
    {&OpenOptions::max_expansion, "max_expansion", "--max-expansion",
     "How many times its size a file may grow to"},
};

}  // namespace ckptest::detail::cli

// The fields of OpenOptions, and the one way to refuse a file that is over one of them:
//
//   RequireWithinLimit(path, "the tensor count", count, options, kMaxTensors);
//
// The error advises the field to a test, and the flag to the command.
#pragma once

#include <cstdint>
#include <string_view>

#include "ckptest/checkpoint.h"
#include "io/region.h"

namespace ckptest::detail {

struct OpenLimit {
  std::int64_t OpenOptions::*field;
  std::string_view name;
  std::string_view flag;
  std::string_view help;
};

inline constexpr OpenLimit kMaxHeaderBytes = {&OpenOptions::max_header_bytes, "max_header_bytes",
                                              "--max-header-bytes",
                                              "The size of a header, an index or a pickle"};
inline constexpr OpenLimit kMaxTensors = {&OpenOptions::max_tensors, "max_tensors", "--max-tensors",
                                          "The number of tensors"};
inline constexpr OpenLimit kMaxRank = {&OpenOptions::max_rank, "max_rank", "--max-rank",
                                       "The axes of a tensor"};
inline constexpr OpenLimit kMaxNesting = {&OpenOptions::max_nesting, "max_nesting", "--max-nesting",
                                          "The depth of containers"};
inline constexpr OpenLimit kMaxExpansion = {&OpenOptions::max_expansion, "max_expansion",
                                            "--max-expansion",
                                            "How many times its size a file may grow to"};
inline constexpr OpenLimit kOpenLimits[] = {kMaxHeaderBytes, kMaxTensors, kMaxRank, kMaxNesting,
                                            kMaxExpansion};

// Throws UsageError if a field is negative.
void RequireUsableLimits(const OpenOptions& options);

// Throws ArtifactError: "<cause>; if the file is sound, raise <limit>, and perhaps <also>".
[[noreturn]] void ThrowOverLimit(const Path& path, std::string_view cause, const OpenLimit& limit,
                                 const OpenLimit* also = nullptr);
[[noreturn]] void ThrowOverLimit(const Region& where, std::string_view cause,
                                 const OpenLimit& limit);

// The same, with the cause "<what> is <value>, over the limit of <n>", unless `value` is within it.
void RequireWithinLimit(const Path& path, std::string_view what, std::uint64_t value,
                        const OpenOptions& options, const OpenLimit& limit);

}  // namespace ckptest::detail

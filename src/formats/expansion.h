// Bounds on what a small file can make of itself.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <string_view>

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// Of numbers that are not negative. A limit may have been raised as far as it goes.
inline std::int64_t SaturatingProduct(std::int64_t left, std::int64_t right) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(left, right, &product) ? std::numeric_limits<std::int64_t>::max()
                                                       : product;
}
inline std::int64_t SaturatingSum(std::int64_t left, std::int64_t right) {
  std::int64_t sum = 0;
  return __builtin_add_overflow(left, right, &sum) ? std::numeric_limits<std::int64_t>::max() : sum;
}

// Throws ArtifactError if `what` makes more than options.max_expansion times `own_bytes`.
void RequireBoundedExpansion(const std::filesystem::path& path, std::string_view what,
                             std::int64_t bytes, std::int64_t own_bytes,
                             const OpenOptions& options);

}  // namespace ckptest::detail

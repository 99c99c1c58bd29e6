// Decoders of ggml's block types. Each gives the values that libggml gives, bit for bit.
#pragma once

#include <cstddef>
#include <cstdint>

#include "ckptest/dtype.h"

namespace ckptest::detail {

// Specialised for every type of DTypeKind::kQuantised. Neither pointer need be aligned.
template <DType kType>
void DecodeBlocks(const std::byte* in, std::int64_t blocks, float* out);

// clang-format off
// blocks/common_simd.cc
template <> void DecodeBlocks<DType::kQ4_0>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kQ8_0>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kQ4_K>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kQ5_K>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kQ6_K>(const std::byte* in, std::int64_t blocks, float* out);

// blocks/linear.cc
template <> void DecodeBlocks<DType::kQ1_0>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kQ2_0>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kQ4_1>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kQ5_0>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kQ5_1>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kQ8_1>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kQ2_K>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kQ3_K>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kQ8_K>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kTQ1_0>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kTQ2_0>(const std::byte* in, std::int64_t blocks, float* out);

// blocks/codebook.cc
template <> void DecodeBlocks<DType::kIQ4_NL>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kIQ4_XS>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kMXFP4>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kNVFP4>(const std::byte* in, std::int64_t blocks, float* out);

// blocks/lattice.cc
template <> void DecodeBlocks<DType::kIQ1_S>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kIQ1_M>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kIQ2_XXS>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kIQ2_XS>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kIQ2_S>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kIQ3_XXS>(const std::byte* in, std::int64_t blocks, float* out);
template <> void DecodeBlocks<DType::kIQ3_S>(const std::byte* in, std::int64_t blocks, float* out);
// clang-format on

}  // namespace ckptest::detail

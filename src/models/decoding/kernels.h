// The inner loops of dequantisation. Their results are the same bits on every CPU.
//
// All but Rescale work in whole vectors: they may read and write up to kKernelSlack elements past
// the end, so their buffers need that much room.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ckptest/dtype.h"

namespace ckptest::detail {

inline constexpr std::int64_t kKernelSlack = 128;

// Gives each field of a little-endian stream of `bits`-bit fields a byte. `bits` is 1 to 7.
void SplitFields(const std::byte* in, int bits, std::int64_t count, std::uint8_t* out);
void SplitNibblesHighFirst(const std::byte* in, std::int64_t count, std::uint8_t* out);

// Decodes bytes of type U8, I8, F8_E4M3 or F8_E5M2.
void WidenBytes(DType dtype, const std::uint8_t* in, std::int64_t count, float* out);

// The unsigned nibble that starts at bit `shift` of each 32-bit word.
void WidenNibbleOfWords(const std::byte* in, int shift, std::int64_t count, float* out);

// out[i] = table[indices[i]]. The table needs the slack too, and indices past `count` are not used
// to read beyond it.
void LookUp(std::span<const float> table, const std::uint8_t* indices, std::int64_t count,
            float* out);
void LookUp(std::span<const float> table, const std::int32_t* indices, std::int64_t count,
            float* out);

// One number for each group of values, or with a step of 0, one for all.
struct PerGroup {
  const float* numbers;
  std::int64_t step;
};

struct Rescaling {
  PerGroup zeros;
  PerGroup scales;
  PerGroup offsets;
  std::int64_t group;  // How many values share their numbers.
  std::int64_t phase;  // How many of the first group's values lie before the start.
};

// out[i] = (in[i] - zero) * scale + offset, with each step rounded.
void Rescale(const float* in, const Rescaling& by, std::span<float> out);

}  // namespace ckptest::detail

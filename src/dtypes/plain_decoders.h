// Decoders of the types that have no scales.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "dtypes/floats.h"
#include "dtypes/minifloat.h"

namespace ckptest::detail {

void DecodeF16(const std::byte* in, std::int64_t count, float* out);
void DecodeBF16(const std::byte* in, std::int64_t count, float* out);
void WidenF32(const std::byte* in, std::int64_t count, double* out);

template <class Stored, class Value>
void DecodeNative(const std::byte* in, std::int64_t count, Value* out) {
  if constexpr (std::is_same_v<Stored, Value>) {
    std::memcpy(out, in, count * sizeof(Value));
  } else {
    for (std::int64_t i = 0; i < count; ++i) {
      Stored stored;
      std::memcpy(&stored, in + i * sizeof stored, sizeof stored);
      out[i] = static_cast<Value>(stored);
    }
  }
}

inline void DecodeBool(const std::byte* in, std::int64_t count, float* out) {
  for (std::int64_t i = 0; i < count; ++i) out[i] = in[i] != std::byte{0} ? 1 : 0;
}

// Floats of 8 bits or fewer, packed from the least significant bit up.
template <DType kType, int kPerBlock = 1>
void DecodeByTable(const std::byte* in, std::int64_t blocks, float* out) {
  constexpr int kBits = MinifloatOf(kType).bits();
  constexpr int kBlockBytes = kPerBlock * kBits / 8;
  static const auto table = [] {
    std::array<float, 1 << kBits> values = {};
    for (std::size_t code = 0; code < values.size(); ++code)
      values[code] = FloatOfBits(kType, code);
    return values;
  }();
  for (std::int64_t block = 0; block < blocks; ++block) {
    std::uint32_t packed = 0;
    std::memcpy(&packed, in + block * kBlockBytes, kBlockBytes);
    for (int i = 0; i < kPerBlock; ++i) *out++ = table[(packed >> (i * kBits)) % table.size()];
  }
}

template <class Value, void (*kDecodeReals)(const std::byte*, std::int64_t, Value*)>
void DecodeComplex(const std::byte* in, std::int64_t count, Value* out) {
  kDecodeReals(in, 2 * count, out);
}

}  // namespace ckptest::detail

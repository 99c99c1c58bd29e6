// Quantised tensors for tests, byte by byte.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "dtypes/dtype_table.h"
#include "support/testing.h"

namespace ckptest::test {

inline std::vector<DType> QuantisedTypes() {
  std::vector<DType> types;
  for (const detail::DTypeInfo& info : detail::AllDTypes()) {
    if (info.kind == detail::DTypeKind::kQuantised) types.push_back(info.dtype);
  }
  return types;
}

// 8,192 values of random blocks, whose decoding tests/data/quants/expected.json records.
inline Tensor RandomBlocks(DType dtype) {
  std::vector<std::byte> bytes;
  const Checkpoint all = Checkpoint::Open(DataPath("quants/blocks.safetensors"));
  for (const double byte : Values(all.at(Name(dtype)))) bytes.push_back(std::byte(byte));
  return Tensor::FromBytes(dtype, {8192}, bytes);
}

// Starts with every byte 0x20, which makes each scale of each type finite and positive.
class BlockEditor {
 public:
  BlockEditor(DType dtype, Shape shape)
      : dtype_(dtype),
        shape_(std::move(shape)),
        bytes_(detail::StorageBytes(dtype_, shape_).value(), std::byte{0x20}) {}

  template <class T = std::uint16_t>
  BlockEditor& Set(std::int64_t block, int offset, std::type_identity_t<T> bits) {
    std::memcpy(&bytes_.at(block * detail::Info(dtype_).block_bytes + offset), &bits, sizeof bits);
    return *this;
  }

  Tensor tensor() const { return Tensor::FromBytes(dtype_, shape_, bytes_); }

 private:
  DType dtype_;
  Shape shape_;
  std::vector<std::byte> bytes_;
};

inline constexpr std::uint16_t kHalfOne = 0x3C00;
inline constexpr std::uint16_t kHalfInfinity = 0x7C00;
inline constexpr std::uint16_t kHalfNaN = 0xFE01;

using Named = std::map<std::string, Tensor>;

}  // namespace ckptest::test

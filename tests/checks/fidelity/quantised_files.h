// What the real quantisers wrote (tests/data/generate/rounding.py), and ways to move its source.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "support/testing.h"

namespace ckptest::test {

inline Checkpoint RoundingData(const Path& name) {
  return Checkpoint::Open(DataPath("rounding") / name);
}

inline Tensor SourceOfBlocks() { return RoundingData("blocks.safetensors").at("source"); }

inline Tensor QuantisedAs(const std::string& name) {
  std::vector<std::byte> bytes;
  for (const double byte : Values(RoundingData("blocks.safetensors").at(name))) {
    bytes.push_back(std::byte(byte));
  }
  return Tensor::FromBytes(ParseDType(name.substr(0, name.find('.'))), {16, 256}, bytes);
}

inline Checkpoint Weight(const Tensor& tensor) { return Checkpoint({{"w", tensor}}); }

// Each value moves in proportion to itself.
inline Tensor MovedBy(double relerr, const Tensor& tensor) {
  std::vector<double> values = Values(Gaussian(tensor.shape(), 7, DType::kF32, relerr));
  std::ranges::transform(Values(tensor), values, values.begin(),
                         [](double value, double noise) { return value * (1 + noise); });
  return Tensor(tensor.shape(), values).Cast(DType::kBF16).InMemory();
}

}  // namespace ckptest::test

// Weights to damage, and the smallest writers that put them in memory or in a file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest::test {

// The tensor with its values from position `first` on replaced, in the same dtype.
Tensor Spliced(const Tensor& tensor, std::int64_t first, const std::vector<double>& values);

// Rounded to Q4_0 blocks: 4-bit noise, which gives a relerr of about 0.09.
Tensor AsQ4_0(const Tensor& tensor);

// The permutation that llama.cpp's converter applies to the rows of q and k, and its inverse.
Tensor RopePermuted(const Tensor& tensor, std::int64_t head_size);
Tensor RopeUnpermuted(const Tensor& tensor, std::int64_t head_size);

// The content of a safetensors file. Names must need no escaping.
std::string SafetensorsOf(const Checkpoint& checkpoint);

}  // namespace ckptest::test

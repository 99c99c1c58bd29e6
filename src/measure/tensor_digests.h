// The digests of many tensors, several at a time.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "ckptest/tensor.h"
#include "io/sha256.h"
#include "tensor/scan.h"

namespace ckptest::detail {

// An accumulator for the chunk loop.
struct TensorDigest {
  Sha256Hasher hasher;

  void Absorb(const Chunk& chunk) { hasher.Update(chunk.bytes[0]); }
};

// Sha256(tensor_at(i)) for each i below `count`.
std::vector<std::string> Sha256OfEach(std::size_t count,
                                      const std::function<Tensor(std::size_t)>& tensor_at);

}  // namespace ckptest::detail

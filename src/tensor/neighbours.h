// For a pair of tensors of a few KiB, a job of the chunk loop costs more than reading them does.
// Such pairs can be put aside, and then read many at a time, in the order in which they lie.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "ckptest/tensor.h"
#include "io/byte_source.h"
#include "tensor/scan.h"

namespace ckptest::detail {

class SmallPairs {
 public:
  void Reserve(std::size_t most) { pairs_.reserve(most); }

  // Takes the two if each is one small range of a local file. Whatever holds those files must
  // outlive this.
  bool TryAdd(const Tensor& left, const Tensor& right, std::size_t id);

  // Gives each pair as the one chunk that the chunk loop would have made of it, on all threads.
  void Read(const std::function<void(std::size_t id, const Chunk&)>& absorb);

 private:
  struct Pair {
    std::array<Base, 2> places;
    std::array<std::int32_t, 2> bytes;
    std::int32_t values;
    std::uint32_t id;
  };
  class Reader;

  std::vector<Pair> pairs_;
};

}  // namespace ckptest::detail

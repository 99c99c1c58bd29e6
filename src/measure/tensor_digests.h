// The digests of many tensors, several at a time.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "ckptest/tensor.h"

namespace ckptest::detail {

// Sha256(tensor_at(i)) for each i below `count`.
std::vector<std::string> Sha256OfEach(std::size_t count,
                                      const std::function<Tensor(std::size_t)>& tensor_at);

}  // namespace ckptest::detail

// Finds every scale of a subject, in blocks and in companions, and holds it to bounds.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "checks/scales/scale_faults.h"
#include "ckptest/checkpoint.h"

namespace ckptest::detail {

struct FaultyScales {
  std::string name;
  ScaleFaults faults;
  bool behind_view = false;  // They are those of a tensor that a view had to decode.
};

struct ScaleCheck {
  std::size_t tensors = 0;  // That have scales, or are scales.
  std::int64_t scales = 0;  // That were held to the bounds. 0 if there was nothing to check.
  std::vector<FaultyScales> faulty;  // In name order.
};

// Reads only the tensors that hold scales. Throws ArtifactError for a tensor of unknown type, which
// may have some.
ScaleCheck CheckScales(const Checkpoint& checkpoint, const ScaleBounds& bounds);

// A tensor that is not quantised is known as a companion by the name that it has in its file.
ScaleCheck CheckScales(const Tensor& tensor, const ScaleBounds& bounds);

// The quantised tensor that `tensor` is, or was decoded from by a view; else `tensor` itself.
// Throws ArtifactError if its type is unknown.
Tensor HolderOfBlocks(const Tensor& tensor);

}  // namespace ckptest::detail

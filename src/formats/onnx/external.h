// The values that an ONNX model keeps in files beside it.
#pragma once

#include <optional>
#include <vector>

#include "formats/onnx/tensors.h"

namespace ckptest::detail {

// Where the values of each of `tensors` lie, if they are external. `files` starts as the model's
// own file, and gains the others. Throws ArtifactError if one is absent or short, or if its name
// leads out of the model's folder.
std::vector<std::optional<Region>> LocateExternalData(const std::vector<OnnxTensor>& tensors,
                                                      const OpenOptions& options,
                                                      std::vector<FilePtr>& files);

}  // namespace ckptest::detail

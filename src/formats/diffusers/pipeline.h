// A diffusers pipeline: a folder whose model_index.json names components, each in a subfolder. Its
// tensors are named after them: "unet.conv_in.weight".
#pragma once

#include <optional>
#include <string_view>

#include "formats/index.h"

namespace ckptest::detail {

inline constexpr Format kPipelineFormat = {"diffusers"};
inline constexpr std::string_view kPipelineIndexName = "model_index.json";

// Reads the files that diffusers would load. A model without its weights is a flaw. Nothing if the
// folder has no model_index.json, or no component has weights.
std::optional<Index> ReadPipeline(const Path& folder, const OpenOptions& options);

// The component of a tensor, which is also its subfolder. Empty unless it is from a pipeline.
std::string_view ComponentOf(const TensorData& tensor);

}  // namespace ckptest::detail

// The JSON files that are published beside a model's weights:
//
//   ReadSettingsIfThere(ConfigFolderOf(artifact) / "adapter_config.json")
#pragma once

#include <filesystem>
#include <optional>

#include "ckptest/tensor.h"
#include "models/config/settings.h"
#include "tensor/origin.h"

namespace ckptest::detail {

// The artifact's own folder, or the one that holds its file or index. Links are not followed: in
// Hugging Face's cache, they lead away from the configuration.
std::filesystem::path ConfigFolderOf(const Artifact& artifact);

// The same for one of its tensors, which in a pipeline is the folder of the tensor's component.
std::filesystem::path ConfigFolderOf(const Artifact& artifact, const Tensor& tensor);

// Throws ArtifactError for a file that is absent, broken, or no JSON object.
Settings ReadSettings(const std::filesystem::path& file);

// The same, but an absent file gives nothing.
std::optional<Settings> ReadSettingsIfThere(const std::filesystem::path& file);

}  // namespace ckptest::detail

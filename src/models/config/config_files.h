// The JSON files that are published beside a model's weights:
//
//   ReadSettingsIfThere(ConfigFolderOf(artifact) / "adapter_config.json")
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "ckptest/checkpoint.h"
#include "models/config/settings.h"
#include "tensor/origin.h"

namespace ckptest::detail {

// The artifact's own folder, or the one that holds its file or index. Links are not followed: in
// Hugging Face's cache, they lead away from the configuration.
std::filesystem::path ConfigFolderOf(const Artifact& artifact);

// The same for one of its tensors, which in a pipeline is the folder of the tensor's component.
std::filesystem::path ConfigFolderOf(const Artifact& artifact, const Tensor& tensor);

// ConfigFolderOf, but for a file in an "onnx" folder with no config.json, the one above. That is
// where exported models are published with their configuration and their tokenizer.
std::filesystem::path ModelFolderOf(const Artifact& artifact);

// Throws ArtifactError for a file that is absent, broken, or no JSON object.
Settings ReadSettings(const std::filesystem::path& file);

// The same, but an absent file gives nothing.
std::optional<Settings> ReadSettingsIfThere(const std::filesystem::path& file);

// The config.json in the ModelFolderOf its first artifact. A GGUF has its own keys instead.
std::optional<Settings> ConfigBeside(const Checkpoint& checkpoint);

// As UTF-8, and with each CRLF as LF, which is how Python reads it.
std::string ReadTextFile(const std::filesystem::path& file);

std::string WithUnixLines(const std::string& text);  // CRLF becomes LF.

// Every tensor of the artifact that a view began with, as it was opened. `view` must have one.
Checkpoint WholeFilesOf(const Checkpoint& view);

}  // namespace ckptest::detail

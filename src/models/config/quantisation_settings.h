// How a model says that it was quantised. Each writer has its own files and spellings:
//
//   const std::optional<Settings> settings = QuantisationSettingsIn(ConfigFolderOf(artifact));
//   if (settings && settings->Text("quant_method") == "gptq") ...
//
// The result always has "quant_method", in lower case: where a writer leaves it out, it is "mlx",
// "gptq", "awq", "modelopt" or "unnamed". AutoAWQ's and GPTQModel's own keys are respelt as
// transformers' "bits", "group_size", "version" and "checkpoint_format".
#pragma once

#include <filesystem>
#include <optional>

#include "models/config/settings.h"

namespace ckptest::detail {

// From config.json, quantize_config.json, quant_config.json, hf_quant_config.json and params.json,
// each of which fills in what those before it leave out. Nothing if none has such settings. Throws
// ArtifactError if one is broken, or two disagree on how the weights are stored.
std::optional<Settings> QuantisationSettingsIn(const std::filesystem::path& folder);

// From one such file, whatever it is called.
std::optional<Settings> QuantisationSettingsOf(const Settings& file);

}  // namespace ckptest::detail

#include "models/config/config_files.h"

#include <nlohmann/json.hpp>

#include "formats/diffusers/pipeline.h"
#include "formats/json_text.h"
#include "io/store.h"

namespace ckptest::detail {

std::filesystem::path ConfigFolderOf(const Artifact& artifact) {
  return IsFolder(artifact.path) ? artifact.path : artifact.path.parent_path();
}

std::filesystem::path ConfigFolderOf(const Artifact& artifact, const Tensor& tensor) {
  return ConfigFolderOf(artifact) / ComponentOf(DataOf(tensor));
}

Settings ReadSettings(const std::filesystem::path& file) { return {ReadJsonFile(file), file}; }

std::optional<Settings> ReadSettingsIfThere(const std::filesystem::path& file) {
  if (IsAbsent(file)) return std::nullopt;
  return ReadSettings(file);
}

}  // namespace ckptest::detail

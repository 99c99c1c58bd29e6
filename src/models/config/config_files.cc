#include "models/config/config_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "formats/diffusers/pipeline.h"
#include "formats/gguf/gguf.h"
#include "formats/json_text.h"
#include "formats/limits.h"
#include "io/store.h"
#include "tensor/data.h"
#include "text/unicode.h"

namespace ckptest::detail {

std::filesystem::path ConfigFolderOf(const Artifact& artifact) {
  return IsFolder(artifact.path) ? artifact.path : artifact.path.parent_path();
}

std::filesystem::path ConfigFolderOf(const Artifact& artifact, const Tensor& tensor) {
  return ConfigFolderOf(artifact) / ComponentOf(DataOf(tensor));
}

std::filesystem::path ModelFolderOf(const Artifact& artifact) {
  std::filesystem::path folder = ConfigFolderOf(artifact);
  if (!folder.has_filename()) folder = folder.parent_path();  // It ends in a slash.
  const bool is_export = folder.filename() == "onnx" && IsAbsent(folder / "config.json");
  return is_export ? folder.parent_path() : folder;
}

Settings ReadSettings(const std::filesystem::path& file) { return {ReadJsonFile(file), file}; }

std::optional<Settings> ReadSettingsIfThere(const std::filesystem::path& file) {
  if (IsAbsent(file)) return std::nullopt;
  return ReadSettings(file);
}

std::optional<Settings> ConfigBeside(const Checkpoint& checkpoint) {
  const auto& artifacts = DataOf(checkpoint).artifacts;
  if (artifacts.empty() || artifacts[0]->format == kGgufFormat) return std::nullopt;
  return ReadSettingsIfThere(ModelFolderOf(*artifacts[0]) / "config.json");
}

std::string ReadTextFile(const std::filesystem::path& file) {
  const FilePtr opened = File::Open(file);
  RequireWithinLimit(file, "the file's size in bytes", opened->size(), {}, kMaxHeaderBytes);
  return WithUnixLines(AsUtf8(ReadString(*opened, 0, opened->size())));
}

std::string WithUnixLines(const std::string& text) {
  std::string lines;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '\r' || text[i + 1] != '\n') lines += text[i];
  }
  return lines;
}

Checkpoint WholeFilesOf(const Checkpoint& view) {
  const CheckpointData& data = DataOf(view);
  const Artifact& artifact = *data.artifacts.at(0);
  const auto is_untouched = [&](const CheckpointEntry& entry) {
    if (entry.make) return false;
    const TensorData tensor = DataOf(entry.Resolve());
    return tensor.origin && tensor.origin->artifact.get() == &artifact &&
           tensor.origin->name == entry.name && tensor.origin->as_stored && !tensor.decoded_from;
  };
  if (data.entries.size() == artifact.tensor_names.size() &&
      std::ranges::all_of(data.entries, is_untouched)) {
    return view;
  }
  // These same files have passed the caller's limits, which may have been raised.
  for (const FilePtr& file : artifact.files) file->RequireUnchanged();
  OpenOptions generous;
  for (const OpenLimit& limit : kOpenLimits) generous.*limit.field *= 16;
  return Checkpoint::Open(artifact.path, generous);
}

}  // namespace ckptest::detail

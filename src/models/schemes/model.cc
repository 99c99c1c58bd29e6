#include "models/schemes/model.h"

#include <nlohmann/json.hpp>

#include "formats/diffusers/pipeline.h"
#include "formats/json_text.h"
#include "formats/safetensors/safetensors.h"
#include "io/store.h"
#include "models/config/config_files.h"
#include "models/config/quantisation_settings.h"

namespace ckptest::detail {
namespace {

std::optional<Settings> ReadHeaderLayers(const Artifact& artifact, const std::string& component) {
  if ((artifact.format != kSafetensorsFormat && component.empty()) || !artifact.metadata)
    return std::nullopt;
  std::optional<Settings> header = Settings(artifact.metadata(), artifact.path);
  if (!component.empty()) header = header->Object(component);
  const std::optional<std::string> text =
      header ? header->Text("_quantization_metadata") : std::nullopt;
  if (!text) return std::nullopt;
  return Settings(ParseJson(*text, artifact.path), artifact.path).Object("layers");
}

}  // namespace

QuantisedModel::QuantisedModel(Checkpoint checkpoint, const Path& config)
    : checkpoint_(std::move(checkpoint)), has_given_config_(!config.empty()) {
  if (has_given_config_) {
    given_settings_ = IsFolder(config) ? QuantisationSettingsIn(Pinned(config))
                                       : QuantisationSettingsOf(ReadSettings(Pinned(config)));
  }
  for (std::size_t index = 0; index < entries().size(); ++index) {
    const CheckpointEntry& entry = entries()[index];
    if (entry.make) continue;
    const std::optional<Origin> origin = DataOf(entry.Resolve()).origin;
    if (origin && origin->name != entry.name) {
      renamed_.try_emplace({origin->artifact.get(), origin->name}, index);
    }
  }
}

std::optional<std::size_t> QuantisedModel::IndexOf(std::string_view name) const {
  const CheckpointEntry* entry = DataOf(checkpoint_).Find(name);
  if (entry == nullptr) return std::nullopt;
  return entry - entries().data();
}

std::optional<std::size_t> QuantisedModel::IndexOfStored(const Artifact* artifact,
                                                         const std::string& name) const {
  if (const auto found = renamed_.find({artifact, name}); found != renamed_.end()) {
    return found->second;
  }
  const std::optional<std::size_t> index = IndexOf(name);
  if (!index || entries()[*index].make) return std::nullopt;
  const std::optional<Origin> origin = DataOf(entries()[*index].Resolve()).origin;
  return origin && origin->artifact.get() == artifact && origin->name == name ? index
                                                                              : std::nullopt;
}

const Artifact* QuantisedModel::ArtifactOf(const Tensor& tensor) const {
  const std::optional<Origin>& origin = DataOf(tensor).origin;
  if (origin && origin->artifact) return origin->artifact.get();
  const auto& artifacts = DataOf(checkpoint_).artifacts;
  return artifacts.empty() ? nullptr : artifacts[0].get();
}

const std::optional<Settings>& QuantisedModel::SettingsOf(const Tensor& tensor) const {
  const Source source(ArtifactOf(tensor), ComponentOf(DataOf(tensor)));
  if (has_given_config_ || source.first == nullptr) return given_settings_;
  const std::lock_guard lock(mutex_);
  if (!settings_.contains(source)) {
    settings_.emplace(source,
                      QuantisationSettingsIn(ConfigFolderOf(*source.first) / source.second));
  }
  return settings_.at(source);
}

const std::optional<Settings>& QuantisedModel::HeaderLayersOf(const Tensor& tensor) const {
  const Source source(ArtifactOf(tensor), ComponentOf(DataOf(tensor)));
  const std::lock_guard lock(mutex_);
  if (!header_layers_.contains(source)) {
    header_layers_.emplace(
        source, source.first ? ReadHeaderLayers(*source.first, source.second) : std::nullopt);
  }
  return header_layers_.at(source);
}

}  // namespace ckptest::detail

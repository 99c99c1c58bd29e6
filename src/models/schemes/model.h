// A checkpoint that is being dequantised, and what lies around its tensors: their files' settings,
// and the names that they had before a view renamed them. Settings are read when first asked for.
// It is safe to share between threads.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ckptest/checkpoint.h"
#include "models/config/settings.h"
#include "tensor/data.h"

namespace ckptest::detail {

class QuantisedModel {
 public:
  // `config`, unless it is empty, stands for the files beside the weights.
  QuantisedModel(Checkpoint checkpoint, const Path& config);

  const std::vector<CheckpointEntry>& entries() const { return DataOf(checkpoint_).entries; }
  std::optional<std::size_t> IndexOf(std::string_view name) const;
  std::optional<std::size_t> IndexOfStored(const Artifact* artifact, const std::string& name) const;

  // The tensor's own, or for one that was made in memory, the checkpoint's. Null if there is none.
  const Artifact* ArtifactOf(const Tensor& tensor) const;

  // As QuantisationSettingsIn gives them.
  const std::optional<Settings>& SettingsOf(const Tensor& tensor) const;

  // The layers that the header lists under `_quantization_metadata`, as ComfyUI's files may.
  const std::optional<Settings>& HeaderLayersOf(const Tensor& tensor) const;

 private:
  // An artifact, and if it is a pipeline, one of its components.
  using Source = std::pair<const Artifact*, std::string>;
  using SettingsBySource = std::map<Source, std::optional<Settings>>;

  Checkpoint checkpoint_;
  std::map<std::pair<const Artifact*, std::string>, std::size_t> renamed_;
  bool has_given_config_;
  std::optional<Settings> given_settings_;
  mutable std::mutex mutex_;
  mutable SettingsBySource settings_;
  mutable SettingsBySource header_layers_;
};

}  // namespace ckptest::detail

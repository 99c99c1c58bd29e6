// What a GGUF's header says about the layer that a tensor belongs to:
//
//   const HeaderKeys keys = HeaderKeys(artifact).Of("blk.7.attn_q.weight");
//   keys.Size("attention.head_count");  // The value of "llama.attention.head_count" for layer 7.
//   keys.LayerHas("ffn_gate.weight");
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "tensor/origin.h"

namespace ckptest::detail {

class HeaderKeys {
 public:
  explicit HeaderKeys(std::shared_ptr<const Artifact> artifact);

  // The same keys, for the layer of that tensor.
  HeaderKeys Of(std::string_view tensor_name) const;

  const std::filesystem::path& path() const { return artifact_->path; }
  std::string architecture() const { return Text("general.architecture"); }
  bool is_adapter() const { return Text("general.type") == "adapter"; }

  // "blk.7." or "enc.blk.7.", and its number. A tensor outside the layers has "" and 0.
  const std::string& layer_prefix() const { return layer_prefix_; }
  std::int64_t layer() const { return layer_; }

  // These two ask the file, whatever a view has left out.
  bool FileHas(std::string_view tensor_name) const;
  bool LayerHas(std::string_view name_in_layer) const;

  bool HasWholeKey(std::string_view key) const;

  // These take a key without the architecture's name. Size throws ArtifactError unless it is there.
  bool Has(std::string_view key) const;
  std::optional<std::int64_t> FindSize(std::string_view key) const;
  std::int64_t Size(std::string_view key) const;

  std::int64_t heads() const { return Size("attention.head_count"); }
  std::int64_t key_heads() const;

 private:
  std::string Text(std::string_view whole_key) const;

  std::shared_ptr<const Artifact> artifact_;
  std::shared_ptr<const nlohmann::json> metadata_;
  std::string layer_prefix_;
  std::int64_t layer_ = 0;
};

}  // namespace ckptest::detail

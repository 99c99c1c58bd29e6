#include "checks/fidelity/forgiveness.h"

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>
#include <utility>

#include "measure/pair_sums.h"
#include "models/config/config_files.h"
#include "models/config/model_settings.h"
#include "models/layouts/gguf_layout.h"
#include "models/layouts/onnx_names.h"
#include "models/token_tables.h"
#include "tensor/data.h"
#include "tensor/extras.h"
#include "text/name_fixes.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::optional<Settings> ModelSettingsOf(const Checkpoint& checkpoint) {
  const std::optional<Settings> config = ConfigBeside(checkpoint);
  return config ? std::optional(ModelSettingsIn(*config)) : std::nullopt;
}

bool WasConvertedByMlx(const Checkpoint& subject) {
  const auto& artifacts = DataOf(subject).artifacts;
  if (artifacts.empty() || IsGguf(subject) || !artifacts[0]->metadata) return false;
  const nlohmann::json metadata = artifacts[0]->metadata();
  return metadata.contains("format") && metadata["format"] == "mlx";
}

bool HasNamePart(std::string_view name, std::initializer_list<std::string_view> starts) {
  const std::string dotted = Cat('.', name);
  return std::ranges::any_of(
      starts, [&](std::string_view start) { return dotted.find(Cat('.', start)) != dotted.npos; });
}

bool IsMaskOrComputedTable(const std::string& name, const Checkpoint& source) {
  if (EndsInOneOf(name, {"attn.bias", "attention.bias"})) return source.at(name).shape().size() > 1;
  return EndsInOneOf(name, {"masked_bias", "causal_mask", "inv_freq", "original_inv_freq",
                            "cos_cached", "sin_cached", "position_ids"});
}

}  // namespace

Forgiveness::Forgiveness(Checkpoint subject, Checkpoint source,
                         const std::vector<std::string>& paired)
    : subject_(std::move(subject)),
      source_(std::move(source)),
      config_(ModelSettingsOf(source_)),
      keeps_text_only_(IsGguf(subject_) || WasConvertedByMlx(subject_)) {
  for (const std::string& name : paired) {
    if (IsTokenTable(name)) paired_tables_.push_back(name);
    const std::string_view part = DroppedPart(name);
    if (std::ranges::count(parts_in_subject_, part) == 0) parts_in_subject_.push_back(part);
  }
}

std::string_view Forgiveness::ForLacking(const std::string& name) const {
  if (IsExtra(*DataOf(source_).Find(name))) return "what no state dict has";
  if (IsMaskOrComputedTable(name, source_)) return "masks and computed tables";
  // A converter drops the whole of such a part, or none of it.
  const std::string_view part = DroppedPart(name);
  if (!part.empty() && std::ranges::count(parts_in_subject_, part) == 0) return part;
  return IsSecondCopy(name) ? "a tied tensor that is stored once" : "";
}

std::optional<std::string> Forgiveness::TiedTo(const std::string& name, const Tensor& table) const {
  if (!IsTokenTable(name) || (IsOutputHead(name) && IsTied() == false)) return std::nullopt;
  for (const CheckpointEntry& entry : DataOf(source_).entries) {
    // Of two tied tensors, safetensors may keep either name.
    const bool is_candidate =
        IsTokenEmbedding(entry.name) || (IsTokenTable(entry.name) && IsTied() == true);
    const Shape shape = is_candidate ? entry.Resolve().shape() : Shape();
    if (shape.size() == 2 && table.shape().size() == 2 && shape[1] == table.shape()[1]) {
      return entry.name;
    }
  }
  return std::nullopt;
}

std::optional<Forgiveness::Cut> Forgiveness::CutTo(std::int64_t rows, const std::string& name,
                                                   const Tensor& source) const {
  const std::int64_t all = source.shape().empty() ? 0 : source.shape()[0];
  if (!IsGguf(subject_) || rows >= all) return std::nullopt;
  if (EndsInOneOf(name, {"position_embeddings.weight"})) {
    const bool is_roberta =
        config_ && config_->Text("model_type").value_or("").ends_with("roberta");
    if (!is_roberta || all - rows != config_->Integer("pad_token_id").value_or(1) + 1) return {};
    return Cut{source.Slice(0, all - rows, all), "the positions that RoBERTa never uses"};
  }
  if (!IsTokenTable(name) && !EndsInOneOf(name, {"embed_tokens_per_layer.weight"})) return {};
  const nlohmann::json metadata = DataOf(subject_).artifacts[0]->metadata();
  const auto tokens = metadata.find("tokenizer.ggml.tokens");
  if (tokens == metadata.end() || !tokens->is_array() || std::ssize(*tokens) > rows) return {};
  return Cut{source.Slice(0, 0, rows), "the rows past the last token"};
}

std::string_view Forgiveness::DroppedPart(std::string_view name) const {
  if (!keeps_text_only_ && !IsOnnx(subject_)) return "";
  if (HasNamePart(name, {"pooler."})) return "the pooler";
  if (HasNamePart(name, {"cls.predictions.", "cls.seq_relationship.", "vocab_transform.",
                         "vocab_layer_norm.", "vocab_projector.", "lm_head.dense.",
                         "lm_head.layer_norm."})) {
    return "the heads for pretraining";
  }
  if (!keeps_text_only_) return "";
  if (HasNamePart(name, {"vision_", "visual.", "audio_", "multi_modal_projector.", "embed_vision.",
                         "embed_audio.", "connector.", "mm_projector.", "image_newline"})) {
    return "the towers for images and sound";
  }
  // Some models keep these layers after their last one.
  std::int64_t layer = -1;
  const std::string numbers = IndicesIn(name);
  std::from_chars(numbers.data(), numbers.data() + numbers.size(), layer);
  const bool is_past_the_last = config_ && config_->Integer("num_nextn_predict_layers") > 0 &&
                                layer >= config_->Integer("num_hidden_layers").value_or(layer + 1);
  return is_past_the_last || HasNamePart(name, {"mtp."}) ? "the layers for multi-token prediction"
                                                         : "";
}

// llama.cpp can do without the head, but not without the embedding.
bool Forgiveness::IsSecondCopy(const std::string& name) const {
  if (!IsTokenTable(name)) return false;
  const Tensor table = source_.at(name);
  return std::ranges::any_of(paired_tables_, [&](const std::string& other_name) {
    const Tensor other = source_.at(other_name);
    if (other.shape() != table.shape() || (IsGguf(subject_) && IsOutputHead(other_name))) {
      return false;
    }
    if (IsOutputHead(name) && IsTied() == true) return true;
    const PairSums sums = MeasurePair(table, other);
    return sums.max_abs == 0 && !sums.nonfinite_differ;
  });
}

std::optional<bool> Forgiveness::IsTied() const {
  return config_ ? config_->Flag("tie_word_embeddings") : std::nullopt;
}

}  // namespace ckptest::detail

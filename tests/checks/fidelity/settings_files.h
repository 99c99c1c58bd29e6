// Small models, as a folder and as a GGUF, whose settings and shapes a test can change.
#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>
#include <string>
#include <vector>

#include "support/file_builders.h"

namespace ckptest::test {

using Shapes = std::map<std::string, Shape>;

// A null in `changes` removes the key.
inline nlohmann::json Patched(std::string_view json, std::string_view changes) {
  nlohmann::json patched = nlohmann::json::parse(json);
  patched.merge_patch(nlohmann::json::parse(changes));
  return patched;
}

inline nlohmann::json LlamaConfig(std::string_view changes = "{}") {
  return Patched(R"({"architectures": ["LlamaForCausalLM"], "model_type": "llama", "vocab_size": 4,
      "num_hidden_layers": 2, "hidden_size": 16, "intermediate_size": 24, "eos_token_id": 2,
      "num_attention_heads": 2, "num_key_value_heads": 1, "rope_theta": 500000.0,
      "rms_norm_eps": 1e-5, "max_position_embeddings": 32, "tie_word_embeddings": false})",
                 changes);
}

// The same model. A key that begins with a dot follows the architecture.
inline nlohmann::json LlamaKeys(std::string_view changes = "{}") {
  return Patched(R"({"general.architecture": "llama", ".block_count": 2, ".embedding_length": 16,
      ".feed_forward_length": 24, ".attention.head_count": 2, ".attention.head_count_kv": 1,
      ".rope.freq_base": 500000.0, ".attention.layer_norm_rms_epsilon": 1e-5, ".context_length": 32,
      "tokenizer.ggml.tokens": ["a", "b", "</s>", "[PAD3]"], "tokenizer.ggml.eos_token_id": 2})",
                 changes);
}

inline std::int64_t F32Bytes(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{4}, std::multiplies());
}

// The type id and the bytes.
inline std::pair<std::uint32_t, std::string> GgufValueOf(const nlohmann::json& value) {
  if (value.is_string()) return {8, WithLength(value.get<std::string>())};
  if (value.is_number_float()) return {6, LittleEndian(value.get<float>())};
  if (value.is_number()) return {4, LittleEndian(value.get<std::uint32_t>())};
  std::string bytes = LittleEndian(GgufValueOf(value[0]).first) + LittleEndian(value.size());
  for (const nlohmann::json& item : value) bytes += GgufValueOf(item).second;
  return {9, bytes};
}

// Each call writes to a new place. The tensors are F32 zeros.
class ModelFiles {
 public:
  using Texts = std::map<std::string, std::string>;

  Checkpoint Gguf(const nlohmann::json& keys, const Shapes& shapes = kEmbedding) {
    std::vector<std::string> key_bytes;
    for (const auto& item : keys.items()) {
      const auto [type, bytes] = GgufValueOf(item.value());
      const std::string prefix = item.key()[0] == '.' ? keys.value("general.architecture", "") : "";
      key_bytes.push_back(GgufKey(prefix + item.key(), type, bytes));
    }
    std::vector<std::string> tensors;
    std::int64_t end = 0;
    for (const auto& [name, shape] : shapes) {
      tensors.push_back(GgufTensor(name, {shape.rbegin(), shape.rend()}, 0, end));
      end += (F32Bytes(shape) + 31) / 32 * 32;
    }
    return Checkpoint::Open(
        dir_.Write(Fresh() / "model.gguf", GgufFile(key_bytes, tensors, Zeros(end))));
  }

  // A null `config` is left out.
  Checkpoint Folder(const nlohmann::json& config, const Texts& texts = {},
                    const Shapes& shapes = kEmbedding, const Path& file = "model.safetensors") {
    const Path folder = Fresh();
    if (!config.is_null()) dir_.Write(folder / "config.json", config.dump());
    for (const auto& [name, text] : texts) dir_.Write(folder / name, text);
    std::vector<std::string> entries;
    std::int64_t end = 0;
    for (const auto& [name, shape] : shapes) {
      entries.push_back(
          SafetensorsEntryText(name, detail::ShapeText(shape), end, end + F32Bytes(shape)));
      end += F32Bytes(shape);
    }
    last_ = dir_.Write(folder / file, SafetensorsFile(entries, Zeros(end)));
    return Checkpoint::Open(last_);
  }

  const Path& last() const { return last_; }  // The weights of the last folder.

 private:
  static inline const Shapes kEmbedding = {{"token_embd.weight", {4, 16}}};

  Path Fresh() { return std::to_string(count_++); }

  TempDir dir_;
  Path last_;
  int count_ = 0;
};

}  // namespace ckptest::test

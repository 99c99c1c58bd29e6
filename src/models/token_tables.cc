#include "models/token_tables.h"

#include <algorithm>

namespace ckptest::detail {

bool IsTokenEmbedding(std::string_view name) {
  return name.ends_with(".weight") &&
         EndsInOneOf(ModuleOfTensor(name),
                     {"embed_tokens", "wte", "word_embeddings", "shared", "embed_in",
                      "tok_embeddings", "backbone.embeddings", "backbone.embedding", "token_embd"});
}

bool IsOutputHead(std::string_view name) {
  // Whisper's and a GGUF's. Elsewhere in a name, these are plain layers.
  if (ModuleOfTensor(name) == "output" || name.starts_with("proj_out.")) return true;
  return EndsInOneOf(ModuleOfTensor(name),
                     {"lm_head", "embed_out", "output_projection", "vocab_projector",
                      "predictions.decoder", "lm_head.decoder"});
}

std::string_view ModuleOfTensor(std::string_view name) { return name.substr(0, name.rfind('.')); }

bool EndsInOneOf(std::string_view name, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) {
    return name.ends_with(ending) &&
           (name.size() == ending.size() || name[name.size() - ending.size() - 1] == '.');
  });
}

}  // namespace ckptest::detail

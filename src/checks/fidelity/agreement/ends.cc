#include <algorithm>
#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checks/fidelity/agreement/rules.h"
#include "checks/fidelity/ties.h"
#include "models/config/config_files.h"
#include "models/config/model_settings.h"
#include "models/config/tokenizer.h"
#include "tensor/data.h"
#include "text/word_list.h"

namespace ckptest::detail {
namespace {

constexpr std::string_view kEmbeddingWords =
    "embed_tokens wte word_embeddings embed_in shared tok_embeddings token_embedding token_embd "
    "embeddings";
constexpr std::string_view kHeadWords =
    "lm_head embed_out proj_out lm_head.decoder predictions.decoder";
constexpr std::string_view kOnlyAtTheTop = "proj_out output";

constexpr std::string_view kLastNormWords =
    "norm norm_f ln_f final_layer_norm layer_norm output_norm";
constexpr std::string_view kFamiliesWithNoLastNorm =
    "bart bert distilbert mpnet roberta xlm-roberta";
constexpr std::string_view kUntiedFamilies = "llama mistral mixtral phi3 qwen2 qwen3";

struct TokenMatrix {
  std::string name;
  Tensor tensor;

  std::int64_t rows() const { return tensor.shape()[0]; }
  std::string Text() const { return Cat(NameText(name), " is ", ShapeText(tensor.shape())); }
};

class EndAuditor {
 public:
  EndAuditor(const ConfiguredModel& model, const std::vector<Tower>& towers, Audit& audit)
      : model_(model), towers_(towers), audit_(audit), is_gguf_(!model.described.config) {}

  void Run() {
    FindVocabSize();
    std::optional<TokenMatrix> embedding = FindMatrix(kEmbeddingWords);
    const std::optional<TokenMatrix> head = FindMatrix(is_gguf_ ? "output" : kHeadWords);
    // Of two tied tensors, safetensors may keep either name.
    if (!embedding && !is_gguf_ && model_.described.config->Flag("tie_word_embeddings") != false) {
      embedding = head;
    }
    for (const Tower& tower : towers_) RequireLastNorm(tower);
    if (!embedding) {
      const bool needs_one = IsKnown() && model_.is_decoded && !towers_.empty() &&
                             model_.described.architecture != "whisper";
      if (needs_one) audit_.faults.push_back("there is no token embedding before the layers");
      return;
    }
    if (vocab_size_) {
      FitRows(*embedding, true);
      if (head && head->name != embedding->name) FitRows(*head, false);
      audit_.checked.push_back("the size of the vocabulary");
    } else if (is_gguf_ && head && head->rows() != embedding->rows()) {
      audit_.faults.push_back(Cat(head->Text(), ", but ", embedding->Text()));
    }
    if (IsPlainDecoder()) {
      FitLastAxis(embedding->name, embedding->tensor.shape(), towers_[0]);
      if (head) FitLastAxis(head->name, head->tensor.shape(), towers_[0]);
    }
    if (!is_gguf_) FitTie(*embedding, head);
    FitTokens(*embedding);
    if (is_gguf_) FitGgufLists();
  }

 private:
  bool IsKnown() const { return IsKnownFamily(model_.described); }

  void FindVocabSize() {
    const std::string key = is_gguf_ ? model_.described.architecture + ".vocab_size"
                                     : SpellingIn(model_.keys, "vocab_size");
    const nlohmann::json* size =
        is_gguf_ ? model_.keys.Find(key) : model_.described.config->Find("vocab_size");
    if (size != nullptr && (size->is_number() || IsKnown())) vocab_size_ = {*size, key};
  }

  // Of several, one that has the vocabulary's size. Else the largest.
  std::optional<TokenMatrix> FindMatrix(std::string_view names) const {
    const auto merit = [&](const Tensor& tensor) {
      return std::pair(vocab_size_ && vocab_size_->value == tensor.shape()[0], tensor.size());
    };
    const std::vector<std::string_view> modules = WordsOf(names);
    std::optional<TokenMatrix> best;
    for (const CheckpointEntry& entry : DataOf(model_.tensors).entries) {
      const auto is_it = [&](std::string_view module) {
        return entry.name == Cat(module, ".weight") ||
               (!IsAnyOf(module, kOnlyAtTheTop) &&
                entry.name.ends_with(Cat('.', module, ".weight")));
      };
      if (std::ranges::none_of(modules, is_it)) continue;

      const Tensor tensor = entry.Resolve();
      if (tensor.shape().size() != 2) continue;
      if (!best || merit(tensor) > merit(best->tensor)) best = {entry.name, tensor};
    }
    return best;
  }

  // Whether it is one stack of layers that are built as Llama's or GPT-2's, after an embedding
  // of their width.
  bool IsPlainDecoder() const {
    if (towers_.size() != 1 || !model_.is_decoded) return false;
    const Stack& stack = *towers_[0].stack;
    const bool is_language_model =
        is_gguf_ ? model_.keys.Find("tokenizer.ggml.tokens") != nullptr : IsCausal();
    return is_language_model &&
           std::ranges::any_of(stack.layers.begin()->second, [](const LayerTensor& tensor) {
             return IsAnyOf(tensor.pattern, "input_layernorm.weight ln_1.weight attn_norm.weight");
           });
  }

  bool IsCausal() const { return HasClass("ForCausalLM") || HasClass("LMHeadModel"); }

  bool HasClass(std::string_view ending) const {
    const auto classes = model_.keys.Texts("architectures");
    return classes && std::ranges::any_of(
                          *classes, [&](std::string_view name) { return name.ends_with(ending); });
  }

  // A tensor outside the layers.
  bool HasLoose(const std::function<bool(std::string_view name, const Shape&)>& fits) const {
    return std::ranges::any_of(DataOf(model_.tensors).entries, [&](const CheckpointEntry& entry) {
      return !entry.name.starts_with(towers_[0].stack->prefix) &&
             fits(entry.name, entry.Resolve().shape());
    });
  }

  void RequireLastNorm(const Tower& tower) {
    if (!tower.is_familiar || !IsKnownFamily(tower.model) ||
        IsAnyOf(tower.model.architecture, kFamiliesWithNoLastNorm)) {
      return;
    }
    const std::string& prefix = tower.stack->prefix;
    const std::string parent = prefix.substr(0, prefix.rfind('.', prefix.size() - 2) + 1);
    for (const std::string_view word : WordsOf(kLastNormWords)) {
      const std::string name = Cat(parent, word, ".weight");
      if (model_.tensors.contains(Cat(parent, word, ".dense.weight"))) return;  // An adaptive one.
      if (!model_.tensors.contains(name)) continue;
      return FitLastAxis(name, model_.tensors.at(name).shape(), tower);
    }
    audit_.faults.push_back(Cat("there is no norm after the last of ", NameText(prefix), '*'));
  }

  void FitRows(const TokenMatrix& matrix, bool is_embedding) {
    if (vocab_size_->value == matrix.rows()) return;
    // Some families add rows for images or sounds, and Mamba's own code pads them.
    const bool may_be_padded =
        vocab_size_->value < matrix.rows() &&
        (!IsKnown() || model_.keys.Find("pad_vocab_size_multiple") != nullptr);
    audit_.Add(!may_be_padded && (IsKnown() || is_embedding),
               Cat(matrix.Text(), ", which does not fit ", Assignment(*vocab_size_)));
  }

  void FitLastAxis(const std::string& name, const Shape& shape, const Tower& tower) {
    const std::int64_t width = tower.model.Size("width");
    if (width == 0 || shape.empty() || shape.back() == width) return;
    audit_.Add(tower.is_familiar,
               Cat(NameText(name), " is ", ShapeText(shape), ", which does not fit ",
                   Assignment(*tower.model.Find("width"))));
  }

  void FitTie(const TokenMatrix& embedding, const std::optional<TokenMatrix>& head) {
    const std::optional<bool> outer = model_.keys.Flag("tie_word_embeddings");
    const std::optional<bool> stated = model_.described.config->Flag("tie_word_embeddings");
    const bool is_untied_by_default =
        !stated && IsCausal() &&
        IsAnyOf(model_.keys.Text("model_type").value_or(""), kUntiedFamilies);
    const std::optional<bool> tied = is_untied_by_default ? std::optional(false) : stated;
    // transformers 5 says true for every T5, and keeps the old meaning under another key.
    if (!tied || outer.value_or(*tied) != *tied || !model_.is_decoded ||
        model_.keys.Flag("scale_decoder_outputs") == false) {
      return;
    }
    if (*tied && head && !LooksLikeCopy(head->tensor, embedding.tensor)) {
      audit_.faults.push_back(Cat("tie_word_embeddings = true, but ", NameText(head->name),
                                  " is not a copy of ", NameText(embedding.name),
                                  ", so a loader that ties them loses the head"));
    }
    const auto is_head = [&](std::string_view name, const Shape& shape) {
      return name != embedding.name && shape.size() > 1 &&
             (name.find("head") != name.npos ||
              (shape == embedding.tensor.shape() && name.find("embed") == name.npos));
    };
    if (!*tied && !head) {
      if (towers_.empty() || !(IsCausal() || HasClass("ForConditionalGeneration"))) return;
      if (!HasLoose(is_head)) {
        audit_.Add(IsKnown() || IsPlainDecoder(),
                   Cat("tie_word_embeddings = false", stated ? "" : " (by default)",
                       ", but there is no lm_head.weight, so a loader makes up a random head"));
      }
    }
    audit_.checked.push_back("the tie of the head");
  }

  // Gemma 3's text models are published with the tokenizer of those that see, and BART's
  // summarisers with that of its pre-training.
  bool IsNeverUsed(const Token& token) const {
    const std::string& family = model_.described.architecture;
    return (family == "gemma3_text" && token.text == "<image_soft_token>") ||
           (family == "bart" && token.text == "<mask>");
  }

  void FitTokens(const TokenMatrix& embedding) {
    const TokenizerDescription tokenizer =
        is_gguf_ ? DescribeGgufTokenizer(model_.keys)
                 : DescribeTokenizerIn(ModelFolderOf(model_.artifact));
    const Vocabulary& vocabulary = tokenizer.vocabulary;
    std::vector<const Token*> rowless;
    for (const Token& token : vocabulary.tokens) {
      if (token.id < embedding.rows()) continue;
      if (IsNeverUsed(token)) {
        audit_.unchecked.push_back(
            Cat("the token ", Quoted(token.text), ", which has no row and no use"));
      } else {
        rowless.push_back(&token);
      }
    }
    if (!rowless.empty()) {
      audit_.faults.push_back(
          Cat(embedding.Text(), ", so it has no row for the token ", Quoted(rowless[0]->text),
              " (id ", rowless[0]->id, ")",
              rowless.size() > 1 ? Cat(" or ", Count(rowless.size() - 1), " more") : "", " of ",
              vocabulary.key));
    } else if (is_gguf_ && tokenizer.is_there &&
               std::ssize(vocabulary.tokens) != embedding.rows()) {
      audit_.faults.push_back(Cat(embedding.Text(), ", but ", vocabulary.key, " has ",
                                  Count(std::ssize(vocabulary.tokens), "token")));
    }
    if (!vocabulary.tokens.empty()) {
      audit_.checked.push_back(Cat("the rows of ", Count(std::ssize(vocabulary.tokens), "token")));
    }
    if (tokenizer.is_there && !vocabulary.is_whole) {
      audit_.unchecked.push_back("the vocabulary, which is in no file that ckptest reads");
    }
    for (const auto& [role, ids] : tokenizer.special) {
      const auto beyond = std::ranges::find_if(ids, [&](const SpecialId& special) {
        return special.id >= embedding.rows() && vocabulary.Find(special.id) == nullptr;
      });
      if (beyond == ids.end()) continue;
      // A config often keeps its class's default ids, which matters only if the model writes text.
      audit_.Add(is_gguf_ || IsKnown() || IsCausal(),
                 Cat(embedding.Text(), ", so it has no row for the id ", beyond->id, " (",
                     beyond->key, ")"));
    }
  }

  // A GGUF's lists, and its table of frequencies, have lengths that other keys give.
  void FitGgufLists() {
    const nlohmann::json* tokens = model_.keys.Find("tokenizer.ggml.tokens");
    for (const char* key : {"tokenizer.ggml.scores", "tokenizer.ggml.token_type"}) {
      const nlohmann::json* list = model_.keys.Find(key);
      if (tokens == nullptr || list == nullptr || list->size() >= tokens->size()) continue;
      audit_.faults.push_back(Cat(key, " has ", Count(std::ssize(*list), "value"), " for ",
                                  Count(std::ssize(*tokens), "token")));
    }
    const ModelDescription& described = model_.described;
    const Stated* table = described.Find("rope_freqs");
    const std::int64_t rotated = described.Size("rope_dimensions");
    if (table != nullptr && rotated > 0 && described.Find("global_head_size") == nullptr &&
        std::ssize(table->value) != rotated / 2) {
      audit_.faults.push_back(Cat(table->key, " has ", Count(std::ssize(table->value), "value"),
                                  ", which is not half of ",
                                  Assignment(*described.Find("rope_dimensions"))));
    }
  }

  const ConfiguredModel& model_;
  const std::vector<Tower>& towers_;
  Audit& audit_;
  bool is_gguf_;
  std::optional<Stated> vocab_size_;
};

}  // namespace

void AuditEnds(const ConfiguredModel& model, const std::vector<Tower>& towers, Audit& audit) {
  EndAuditor(model, towers, audit).Run();
}

}  // namespace ckptest::detail

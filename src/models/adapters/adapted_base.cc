#include "models/adapters/adapted_base.h"

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <set>
#include <utility>

#include "dtypes/dtype_table.h"
#include "models/config/config_files.h"
#include "tensor/data.h"
#include "tensor/values.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::string_view ModuleOfTensor(std::string_view name) { return name.substr(0, name.rfind('.')); }

bool EndsInOneOf(std::string_view module, std::initializer_list<std::string_view> endings) {
  return std::ranges::any_of(endings, [&](std::string_view ending) {
    return module == ending || module.ends_with(Cat('.', ending));
  });
}

bool HoldSameValues(const Tensor& left, const Tensor& right) {
  if (left.shape() != right.shape() || left.dtype() != right.dtype()) return false;
  ValueReader left_reader(left);
  ValueReader right_reader(right);
  std::vector<double> ours;
  std::vector<double> theirs;
  for (std::int64_t at = 0; at < left.size() && ours == theirs; at += kValuesPerRead) {
    ours.resize(std::min(kValuesPerRead, left.size() - at));
    theirs.resize(ours.size());
    left_reader.Read(at, ours);
    right_reader.Read(at, theirs);
  }
  return ours == theirs;
}

// T5 and BART call it "shared". Empty if there is none, or no telling which.
std::string InputEmbeddingOf(const Checkpoint& base) {
  std::vector<std::string> found;
  for (const std::string& name : base.names()) {
    if (EndsInOneOf(name, {"shared.weight"})) return name;
    if (IsTokenEmbedding(name)) found.push_back(name);
  }
  return found.size() == 1 ? found[0] : "";
}

bool PredictsTokens(const Settings& config) {
  const auto classes = config.Texts("architectures");
  return classes && std::ranges::any_of(*classes, [](const std::string& name) {
           return name.ends_with("CausalLM") || name.ends_with("LMHeadModel") ||
                  name.ends_with("ConditionalGeneration");
         });
}

}  // namespace

bool IsTokenEmbedding(std::string_view name) {
  return name.ends_with(".weight") &&
         EndsInOneOf(ModuleOfTensor(name), {"embed_tokens", "wte", "word_embeddings", "shared",
                                            "embed_in", "tok_embeddings", "backbone.embeddings"});
}

bool IsOutputHead(std::string_view name) {
  return name.starts_with("proj_out.") ||  // Whisper's. Elsewhere in a name it is a plain layer.
         EndsInOneOf(ModuleOfTensor(name),
                     {"lm_head", "embed_out", "output_projection", "vocab_projector",
                      "predictions.decoder", "lm_head.decoder"});
}

AdaptedBase::AdaptedBase(Checkpoint base, const Checkpoint& adapter, const LoraSettings& lora)
    : tensors_(std::move(base)), lora_(lora) {
  if (const CheckpointData& data = DataOf(tensors_); !data.artifacts.empty()) {
    const Path folder = ConfigFolderOf(*data.artifacts[0], data.entries[0].Resolve());
    config_ = ReadSettingsIfThere(folder / "config.json");
  }
  if (config_) model_type_ = config_->Text("model_type").value_or("");
  FindPrefixes();
  std::vector<std::string> adapted;
  for (const std::string& name : adapter.names()) {
    const auto [owner, part] = ParseAdapterName(name);
    adapted.push_back(part == LoraPart::kWhole ? owner : owner + ".weight");
  }
  FindTies(adapted);
  AddNewClassifiers(adapter);
}

std::vector<std::string> AdaptedBase::PlacesOf(const std::string& name) const {
  std::vector<std::string> places = {StoredName(name)};
  if (std::ranges::count(tied_, places[0]) > 0) places = tied_;
  // BERT's head has its decoder's bias as its own, and only that copy is saved.
  if (places[0].ends_with(".decoder.bias") && IsOutputHead(name) && !tensors_.contains(places[0])) {
    places[0] = Cat(ModuleOfTensor(ModuleOfTensor(places[0])), ".bias");
  }
  std::erase_if(places, [&](const std::string& place) { return !tensors_.contains(place); });
  return places;
}

// PEFT goes by each layer's class, and leaves in fan_in_fan_out whatever suited the last one.
bool AdaptedBase::IsConv1D(std::string_view module) const {
  const bool is_said = lora_.settings().Flag("fan_in_fan_out") == true;
  if (model_type_.empty()) return is_said && !IsOutputHead(Cat(module, ".weight"));
  return EndsInOneOf(module, {"c_attn", "q_attn", "c_proj", "c_fc"}) &&
         (is_said || EndsInOneOf(model_type_, {"gpt2", "openai-gpt", "imagegpt"}));
}

std::string AdaptedBase::StoredName(const std::string& name) const {
  for (const std::string& prefix : dropped_prefixes_) {
    if (name.starts_with(prefix)) return name.substr(prefix.size());
  }
  const std::string longer = added_prefix_ + name;
  return !tensors_.contains(name) && tensors_.contains(longer) ? longer : name;
}

// transformers loads a bare model's file into a model with a head, and the other way round. Only
// its own prefixes are forgiven: PEFT would silently skip a tensor with any other.
void AdaptedBase::FindPrefixes() {
  const std::optional<Settings> mapping = lora_.settings().Object("auto_mapping");
  const std::string loaded_as = mapping ? mapping->Text("base_model_class").value_or("") : "";
  const bool is_bare = lora_.settings().Text("task_type") == "FEATURE_EXTRACTION" ||
                       (loaded_as.ends_with("Model") && !loaded_as.ends_with("HeadModel"));
  const std::vector<std::string> names = tensors_.names();
  for (const std::string& prefix : {Cat("model."), Cat("transformer."), Cat("bert."),
                                    Cat("roberta."), Cat("deberta."), Cat(model_type_, '.')}) {
    const auto next = std::ranges::lower_bound(names, prefix);
    if (next == names.end() || !next->starts_with(prefix)) {
      dropped_prefixes_.push_back(prefix);
    } else if (is_bare) {
      added_prefix_ = prefix;
    }
  }
}

void AdaptedBase::FindTies(const std::vector<std::string>& adapted) {
  const std::string embedding = InputEmbeddingOf(tensors_);
  if (!config_ || embedding.empty()) return;
  const auto may_be_tied = [](const std::string& name) {
    return IsTokenEmbedding(name) || (IsOutputHead(name) && name.ends_with(".weight"));
  };
  std::set<std::string> candidates;
  bool is_saved_apart = false;
  for (const std::string& name : adapted) {
    if (!may_be_tied(name)) continue;
    candidates.insert(StoredName(name));
    is_saved_apart = is_saved_apart || lora_.SavesWhole(ModuleOfTensor(name));
  }
  if (candidates.empty()) return;
  for (const std::string& name : tensors_.names()) {
    if (may_be_tied(name)) candidates.insert(name);
  }
  if (std::ranges::none_of(candidates, IsOutputHead) && PredictsTokens(*config_) &&
      !IsForClassifying() && added_prefix_.empty()) {
    candidates.insert("lm_head.weight");
  }
  is_saved_apart = is_saved_apart && lora_.settings().Flag("ensure_weight_tying") != true;

  const Tensor values = tensors_.at(embedding);
  for (const std::string& name : candidates) {
    // transformers 4 leaves the setting out if it is true.
    const bool is_meant = IsOutputHead(name) ? config_->Flag("tie_word_embeddings") != false
                                             : EndsInOneOf(embedding, {"shared.weight"});
    if (name != embedding &&
        (!is_meant || (tensors_.contains(name) && !HoldSameValues(tensors_.at(name), values)))) {
      continue;
    }
    if (!is_saved_apart || !IsOutputHead(name)) {
      tied_.push_back(name);
    } else if (!tensors_.contains(name)) {
      tensors_ = tensors_.With(name, values);
    }
  }
}

// transformers makes up the head that a task needs, in the model's dtype, and PEFT then replaces
// it.
void AdaptedBase::AddNewClassifiers(const Checkpoint& adapter) {
  const std::string embedding = InputEmbeddingOf(tensors_);
  if (!IsForClassifying() || embedding.empty()) return;
  const DType dtype = tensors_.at(embedding).dtype();
  for (const std::string& name : adapter.names()) {
    const auto [owner, part] = ParseAdapterName(name);
    const std::string top = owner.substr(0, owner.find('.'));
    if (part == LoraPart::kWhole && lora_.SavesWhole(top) &&
        Info(dtype).kind == DTypeKind::kFloat &&
        EndsInOneOf(top, {"score", "classifier", "pre_classifier", "qa_outputs"})) {
      tensors_ = tensors_.With(owner, adapter.at(name).Cast(dtype));
    }
  }
}

bool AdaptedBase::IsForClassifying() const {
  const std::optional<std::string> task = lora_.settings().Text("task_type");
  return task == "SEQ_CLS" || task == "TOKEN_CLS" || task == "QUESTION_ANS";
}

}  // namespace ckptest::detail

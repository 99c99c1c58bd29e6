#include <algorithm>

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "checks/fidelity/agreement/rules.h"
#include "text/names.h"
#include "text/word_list.h"

namespace ckptest::detail {
namespace {

using Numbers = std::set<std::int64_t>;
using Patterns = std::set<std::string>;

// In the known families, a name with the first ending comes with names that have the others.
constexpr std::pair<std::string_view, std::string_view> kSiblings[] = {
    {".up_proj.weight", ".gate_proj.weight"},
    {".w3.weight", ".w1.weight"},
    {".wi_1.weight", ".wi_0.weight"},
    {"q_norm.weight", "k_norm.weight"},
    {"k_norm.weight", "q_norm.weight"},
    {".q.weight", ".k.weight .v.weight .o.weight"},
    {".o.weight", ".q.weight"},
    {".A_log", ".conv1d.weight .out_proj.weight"},
    {"linear_attn.conv1d.weight", "linear_attn.A_log linear_attn.dt_bias linear_attn.norm.weight"},
    {".in_proj_qkv.weight", ".in_proj_z.weight .in_proj_a.weight .in_proj_b.weight"},
    {".in_proj_z.weight", ".in_proj_qkv.weight"},
    {".in_proj_qkvz.weight", ".in_proj_ba.weight"},
    {".in_proj_ba.weight", ".in_proj_qkvz.weight"},
};

// Every layer of these has attention and a feed-forward part, and a norm before each.
constexpr std::string_view kLlamaLikeFamilies =
    "gemma gemma2 gemma3 gemma3_text granite llama mistral mixtral phi3 qwen2 qwen2_moe qwen2moe "
    "qwen3 qwen3_moe qwen3moe";
constexpr std::pair<const char*, const char*> kNormPairs[] = {
    {"input_layernorm.weight", "post_attention_layernorm.weight"},
    {"attn_norm.weight", "ffn_norm.weight"}};

// "layer 2 is", "layers 2, 5 to 31 are": those of [begin, end) that `numbers` has, or that it
// lacks. Empty if there are none. `end` may be huge, so nothing counts up to it.
std::string RunsText(std::string_view noun, const Numbers& numbers, bool has, std::int64_t begin,
                     std::int64_t end) {
  constexpr std::size_t kMostRuns = 6;
  std::vector<std::string> runs;
  std::int64_t count = 0;
  for (std::int64_t at = begin; at < end;) {
    const bool is_in = numbers.contains(at);
    std::int64_t stop = at;
    while (stop < end && numbers.contains(stop)) ++stop;
    if (!is_in) stop = at < *numbers.rbegin() ? std::min(*numbers.lower_bound(at), end) : end;
    if (is_in == has) {
      count += stop - at;
      if (runs.size() < kMostRuns)
        runs.push_back(stop == at + 1 ? Cat(at) : Cat(at, " to ", stop - 1));
      else if (runs.size() == kMostRuns)
        runs.push_back("...");
    }
    at = stop;
  }
  if (count == 0) return "";
  return Cat(noun, count == 1 ? " " : "s ", Join(runs, ", "), count == 1 ? " is" : " are");
}

// Those up to `spare` more may be there or not. Empty if all is well.
std::string MiscountText(std::string_view noun, const Numbers& present, std::int64_t count,
                         std::int64_t spare = 0) {
  const std::string absent = RunsText(noun, present, false, 0, count);
  const std::string surplus = RunsText(noun, present, true, count + spare, *present.rbegin() + 1);
  return Cat(absent, absent.empty() ? "" : " missing",
             absent.empty() || surplus.empty() ? "" : " and ", surplus,
             surplus.empty() ? "" : " there too");
}

class LayerAuditor {
 public:
  LayerAuditor(const Tower& tower, Audit& audit)
      : tower_(tower), stack_(*tower.stack), count_(tower.model.Size("layers")), audit_(audit) {}

  void Run() {
    CountLayers();
    for (const auto& [number, layer] : stack_.layers) {
      if (number >= count_) break;
      CountExperts(number, layer);
      for (const LayerTensor& tensor : layer) {
        for (const std::string& unit : {std::string(), tensor.unit}) {
          patterns_[unit][number].insert(tensor.pattern);
        }
        example_.emplace(tensor.pattern, &tensor);
      }
    }
    for (const auto& [unit, layers] : patterns_) CompareWithPeers(layers);
    for (const auto& [number, layer] : stack_.layers) {
      if (number >= count_) break;
      if (IsKnown()) RequireSiblings(number, layer);
      if (IsLlamaLike(layer)) RequireNormsAndBiases(number);
      if (!incomplete_.contains(number)) RequirePieces(number, layer);
    }
    Report();
  }

 private:
  std::string LayerName(std::int64_t number) const { return Cat(stack_.prefix, number); }

  bool IsKnown() const { return tower_.is_familiar && IsKnownFamily(tower_.model); }

  bool IsLlamaLike(const LayerTensors& layer) const {
    return IsKnown() && IsAnyOf(tower_.model.architecture, kLlamaLikeFamilies) &&
           std::ranges::none_of(layer, &LayerTensor::is_in_foreign_unit);
  }

  // Layers that predict further tokens follow the others, unless they were left out.
  std::int64_t SpareLayers() const {
    for (const char* key :
         {"num_nextn_predict_layers", "num_mtp_layers", "mtp_num_hidden_layers"}) {
      if (tower_.model.config && tower_.Sets(key)) return *tower_.model.config->Integer(key);
    }
    const auto gguf = tower_.model.other_keys.find("nextn_predict_layers");
    return gguf == tower_.model.other_keys.end() ? 0 : gguf->second.value.get<std::int64_t>();
  }

  void CountLayers() {
    Numbers present;
    for (const auto& [number, layer] : stack_.layers) present.insert(number);
    const std::string text =
        MiscountText("layer", present, count_, std::max<std::int64_t>(SpareLayers(), 0));
    if (text.empty()) return;
    // Some families count a layer each time that it runs, but none leaves a gap.
    const bool has_gap = *present.rbegin() >= std::ssize(present);
    const bool may_repeat = count_ % std::ssize(present) == 0 && !IsKnownFamily(tower_.model);
    audit_.Add(has_gap || (tower_.is_familiar && !may_repeat),
               Cat(Assignment(*tower_.model.Find("layers")), ", but ", text, " (",
                   NameText(stack_.prefix), "*)"));
  }

  void CountExperts(std::int64_t number, const LayerTensors& layer) {
    Numbers present;
    std::map<std::string, Numbers> holders;
    for (const LayerTensor& tensor : layer) {
      has_experts_ = has_experts_ || (tensor.role && (tensor.role->is & kExpertDownPiece) != 0);
      if (!tensor.expert) continue;
      present.insert(*tensor.expert);
      if (tensor.role != nullptr) holders[tensor.pattern].insert(*tensor.expert);
    }
    if (present.empty()) return;
    has_lost_expert_ = has_lost_expert_ || *present.rbegin() >= std::ssize(present);
    has_experts_ = true;
    if (const std::int64_t count = tower_.model.Size("experts")) {
      const std::string text = MiscountText("expert", present, count);
      if (!text.empty()) miscounted_[text].push_back(LayerName(number));
    }
    for (const auto& [pattern, have] : holders) {
      for (const std::int64_t expert : present) {
        if (!have.contains(expert)) NoteMissing(number, pattern, Cat(expert));
      }
    }
  }

  void NoteMissing(std::int64_t number, std::string pattern, const std::string& expert = "*") {
    if (const std::size_t at = pattern.find('#'); at != pattern.npos)
      pattern.replace(at, 1, expert);
    missing_.insert(Cat(LayerName(number), '.', pattern));
    incomplete_.insert(number);
  }

  // The pieces that the settings let a layer borrow or do without.
  unsigned OptionalPieces() const {
    const bool shares = tower_.Sets("num_kv_shared_layers") || tower_.Sets("attention_k_eq_v") ||
                        tower_.model.architecture == "gemma4" ||
                        tower_.Sets("attention.shared_kv_layers");
    return shares ? kKeyPiece | kValuePiece : 0;
  }

  bool MayLack(std::int64_t number, const LayerTensor& tensor, std::size_t holders) const {
    if (tower_.Sets("block_configs") || tower_.model.architecture == "deci") return true;
    // What has no known role may belong to some layers only, but hardly to all but one.
    if (tensor.role == nullptr) {
      const bool is_at_an_end = count_ < 4 || number == 0 || number == count_ - 1;
      return std::cmp_less(holders + 1, count_) || IsPositionBias(tensor) ||
             (is_at_an_end && !IsKnown());
    }
    const bool is_key_norm = tensor.pattern.ends_with("k_norm.weight");
    // ModernBERT's embedding has the first layer's norm.
    return (OptionalPieces() & (is_key_norm ? unsigned{kKeyPiece} : tensor.role->is)) != 0 ||
           (number == 0 && tower_.model.architecture.starts_with("modern"));
  }

  // Layers may be of several kinds, but then each has something that the other lacks. So a layer,
  // or a unit of it, is incomplete if another has all of its tensors and more.
  void CompareWithPeers(const std::map<std::int64_t, Patterns>& layers) {
    constexpr std::size_t kMostKinds = 64;
    std::set<Patterns> kinds;
    std::map<std::string, std::size_t> holders;
    for (const auto& [number, patterns] : layers) {
      if (kinds.size() < kMostKinds) kinds.insert(patterns);
      for (const std::string& pattern : patterns) ++holders[pattern];
    }
    for (const auto& [number, patterns] : layers) {
      const Patterns* nearest = nullptr;
      for (const Patterns& kind : kinds) {
        if (kind.size() > patterns.size() && std::ranges::includes(kind, patterns) &&
            (nearest == nullptr || kind.size() < nearest->size())) {
          nearest = &kind;
        }
      }
      if (nearest == nullptr) continue;
      for (const std::string& pattern : *nearest) {
        if (!patterns.contains(pattern) &&
            !MayLack(number, *example_.at(pattern), holders[pattern])) {
          NoteMissing(number, pattern);
        }
      }
    }
  }

  // These three need no other layer to go by.
  void RequireSiblings(std::int64_t number, const LayerTensors& layer) {
    const Patterns& patterns = patterns_[""][number];
    for (const LayerTensor& tensor : layer) {
      for (const auto& [ending, siblings] : kSiblings) {
        if (!tensor.pattern.ends_with(ending)) continue;
        const std::string owner = tensor.pattern.substr(0, tensor.pattern.size() - ending.size());
        for (const std::string_view sibling : WordsOf(siblings)) {
          const bool is_borrowed = sibling == "k_norm.weight" && OptionalPieces() != 0;
          if (!is_borrowed && !patterns.contains(Cat(owner, sibling)))
            NoteMissing(number, Cat(owner, sibling));
        }
      }
    }
  }

  void RequireNormsAndBiases(std::int64_t number) {
    const Patterns& patterns = patterns_[""][number];
    const auto require = [&](const char* pattern, const char* witness) {
      if (patterns.contains(witness) && !patterns.contains(pattern)) NoteMissing(number, pattern);
    };
    for (const auto& [first, second] : kNormPairs) {
      require(first, second);
      require(second, first);
    }
    if (tower_.model.architecture != "llama") return;  // Some of the others ignore these keys.
    if (tower_.Sets("attention_bias")) require("self_attn.q_proj.bias", "self_attn.q_proj.weight");
    if (tower_.Sets("mlp_bias")) require("mlp.up_proj.bias", "mlp.up_proj.weight");
  }

  void RequirePieces(std::int64_t number, const LayerTensors& layer) {
    unsigned has = OptionalPieces();
    unsigned needs = 0;
    for (const LayerTensor& tensor : layer) {
      if (tensor.role == nullptr) continue;
      if (!tensor.is_bias) has |= tensor.role->is;
      if (!tensor.is_in_foreign_unit) needs |= tensor.role->needs;
    }
    if (IsLlamaLike(layer)) {
      // Mixtral's GGUF is a llama with experts. The other mixtures may have dense layers.
      const bool is_mixture =
          tower_.model.Size("experts") > 0 &&
          tower_.model.architecture == (tower_.model.config ? "mixtral" : "llama");
      needs |= kOutputPiece;
      if (is_mixture) {
        needs |= kRouterPiece;
      } else if ((needs & kRouterPiece) == 0) {
        needs |= kDownPiece;
      }
    }
    for (unsigned lacks = needs & ~has; lacks != 0; lacks &= lacks - 1) {
      lacking_[static_cast<Piece>(lacks & -lacks)].push_back(LayerName(number));
    }
  }

  void Report() {
    const Stated* experts = tower_.model.Find("experts");
    for (const auto& [text, layers] : miscounted_) {
      audit_.Add(tower_.is_familiar || has_lost_expert_,
                 Cat(Assignment(*experts), ", but ", text, " in ", NamesText(layers)));
    }
    if (has_experts_ && !tower_.model.config && tower_.model.Size("experts") == 0) {
      audit_.Add(tower_.is_familiar,
                 Cat("the layers have experts, but ", NameText(tower_.model.architecture),
                     ".expert_count gives none"));
    }
    if (!missing_.empty()) {
      audit_.Add(tower_.is_familiar || (count_ > 3 && incomplete_.size() == 1),
                 Cat("missing from the layers: ",
                     NamesText(std::vector(missing_.begin(), missing_.end()))));
    }
    for (const auto& [piece, layers] : lacking_) {
      audit_.Add(IsKnown(), Cat(NamesText(layers), layers.size() == 1 ? " has no " : " have no ",
                                PieceText(piece)));
    }
    const std::int64_t each = has_experts_ ? tower_.model.Size("experts") : 0;
    audit_.checked.push_back(
        Cat(Count(std::min<std::int64_t>(count_, std::ssize(stack_.layers)), "layer"), " (",
            NameText(stack_.prefix), "*)", each > 0 ? Cat(" with ", Count(each, "expert")) : ""));
  }

  const Tower& tower_;
  const Stack& stack_;
  std::int64_t count_;
  Audit& audit_;
  bool has_experts_ = false;
  bool has_lost_expert_ = false;                                      // Their numbers have a gap.
  std::map<std::string, std::map<std::int64_t, Patterns>> patterns_;  // By unit. "" is all units.
  std::map<std::string, const LayerTensor*> example_;                 // By pattern.
  std::set<std::string> missing_;
  Numbers incomplete_;
  std::map<std::string, std::vector<std::string>> miscounted_;  // These two list layers.
  std::map<Piece, std::vector<std::string>> lacking_;
};

}  // namespace

void AuditLayers(const Tower& tower, Audit& audit) { LayerAuditor(tower, audit).Run(); }

}  // namespace ckptest::detail

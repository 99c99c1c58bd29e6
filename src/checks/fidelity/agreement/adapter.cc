#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "checks/fidelity/agreement/rules.h"
#include "tensor/data.h"
#include "text/names.h"
#include "text/word_list.h"

namespace ckptest::detail {
namespace {

using LoraParts = std::map<LoraPart, Shape>;
using LayersByModule = std::map<std::string, std::set<std::int64_t>>;

// The one layer that a module lacks: within its own run, or among those in which a projection
// beside it has a LoRA.
std::optional<std::int64_t> OnlyGap(const std::string& module, const std::set<std::int64_t>& layers,
                                    const LayersByModule& holders) {
  std::int64_t gap = *layers.begin();
  if (layers.size() >= 3 && *layers.rbegin() - gap == std::ssize(layers)) {
    while (layers.contains(gap)) ++gap;
    return gap;
  }
  if (!module.ends_with("_proj")) return std::nullopt;
  for (const char* word : {"q_proj", "v_proj", "gate_proj", "up_proj"}) {
    const auto sibling = holders.find(module.substr(0, module.rfind('.') + 1) + word);
    if (sibling != holders.end() && sibling->second.size() == layers.size() + 1 &&
        std::ranges::includes(sibling->second, layers)) {
      return *std::ranges::mismatch(sibling->second, layers).in1;
    }
  }
  return std::nullopt;
}

class AdapterAuditor {
 public:
  AdapterAuditor(const LoraSettings& lora, Audit& audit) : lora_(lora), audit_(audit) {}

  void Run(const Checkpoint& adapter) {
    for (const CheckpointEntry& entry : DataOf(adapter).entries) {
      const auto [owner, part] = ParseAdapterName(entry.name);
      if (part == LoraPart::kUnknown) {
        faulty_["PEFT does not load a tensor of such a name"].push_back(entry.name);
      } else if (part != LoraPart::kWhole && part != LoraPart::kTokenRows) {
        modules_[owner][part] = entry.Resolve().shape();
      }
    }
    for (const auto& [module, parts] : modules_) {
      FitParts(module, parts);
      // A LoRA on a bare parameter is named after its module, and stacks the ranks of experts.
      if (lora_.settings()
              .Texts("target_parameters")
              .value_or(std::vector<std::string>())
              .empty() ||
          lora_.Targets(module)) {
        FitRankAndTarget(module, parts);
      }
    }
    FindGaps(adapter);
    for (const auto& [text, names] : faulty_)
      audit_.faults.push_back(Cat(text, ": ", NamesText(names)));
    if (modules_.empty()) return audit_.faults.push_back("it has no LoRA matrix at all");
    FindUnusedTargets();
    audit_.checked.push_back(
        Cat("the ranks and targets of ", Count(std::ssize(modules_), "module")));
  }

 private:
  void FitParts(const std::string& module, const LoraParts& parts) {
    const bool is_embedding =
        parts.contains(LoraPart::kEmbeddingA) || parts.contains(LoraPart::kEmbeddingB);
    for (const LoraPart part : {is_embedding ? LoraPart::kEmbeddingA : LoraPart::kA,
                                is_embedding ? LoraPart::kEmbeddingB : LoraPart::kB}) {
      if (!parts.contains(part)) faulty_["missing"].push_back(Cat(module, EndingOf(part)));
    }
    const bool is_dora = lora_.settings().Flag("use_dora") == true;
    if (is_dora != parts.contains(LoraPart::kMagnitude)) {
      faulty_[is_dora ? "use_dora = true, but there is no magnitude vector"
                      : "use_dora is not set, but there is a magnitude vector"]
          .push_back(module);
    }
  }

  void FitRankAndTarget(const std::string& module, const LoraParts& parts) {
    if (!lora_.Targets(module)) {
      faulty_["target_modules and the keys that narrow it leave out a module with a LoRA"]
          .push_back(module);
    }
    const std::int64_t rank = lora_.RankOf(module);
    for (const auto& [part, shape] : parts) {
      const bool is_first = part == LoraPart::kA || part == LoraPart::kEmbeddingA;
      const bool is_second = part == LoraPart::kB || part == LoraPart::kEmbeddingB;
      if ((!is_first && !is_second) || shape.size() < 2) continue;
      const std::int64_t found = shape[is_first ? 0 : 1];
      // A grouped convolution's second factor has a share of the rank.
      if (found == rank || (is_second && shape.size() > 2)) continue;
      const bool is_usual = lora_.settings().Integer("r").value_or(rank) == rank;
      faulty_[Cat(is_usual ? "r = " : "rank_pattern gives ", rank, ", but the tensors' rank is ",
                  found)]
          .push_back(module);
      return;
    }
  }

  bool HasModule(std::string_view ending) const {
    return std::ranges::any_of(modules_, [&](const auto& item) {
      return item.first == ending || item.first.ends_with(Cat('.', ending));
    });
  }

  // PEFT lets a list name modules that the model lacks, and trainers' default lists do. So a target
  // without tensors is a fault only if another LoRA shows that the model has such a module.
  void FindUnusedTargets() {
    constexpr std::pair<std::string_view, std::string_view> kWitnesses[] = {
        {"q_proj", "k_proj v_proj"},
        {"k_proj", "v_proj"},
        {"v_proj", "k_proj"},
        {"up_proj", "gate_proj"},
        {"down_proj", "gate_proj up_proj"}};
    const nlohmann::json* targets = lora_.settings().Find("target_modules");
    if (targets == nullptr || !targets->is_array()) return;
    const std::vector<std::string> listed = *lora_.settings().Texts("target_modules");
    std::vector<std::string> unused;
    for (const std::string& target : listed) {
      if (HasModule(target) || lora_.SavesWhole(target)) continue;
      const auto is_witnessed = [&](const auto& row) {
        return row.first == target &&
               std::ranges::any_of(WordsOf(row.second), [&](auto word) { return HasModule(word); });
      };
      if (std::ranges::any_of(kWitnesses, is_witnessed) &&
          !lora_.settings().Find("exclude_modules")) {
        audit_.faults.push_back(
            Cat("target_modules has ", Quoted(target), ", but no such module has a LoRA"));
      } else {
        unused.push_back(target);
      }
    }
    if (unused.empty()) return;
    audit_.unchecked.push_back(
        Cat("whether the base has ", NamesText(unused), ", for which there is no LoRA"));
  }

  // One gap in a run of layers is a loss. A model with layers of several kinds leaves more.
  void FindGaps(const Checkpoint& adapter) {
    for (const Stack& stack : FindStacks(adapter, true)) {
      LayersByModule holders;
      for (const auto& [number, layer] : stack.layers) {
        for (const LayerTensor& tensor : layer) {
          const AdapterName name = ParseAdapterName(tensor.pattern);
          if (name.part == LoraPart::kA || name.part == LoraPart::kB)
            holders[name.owner].insert(number);
        }
      }
      for (const auto& [module, numbers] : holders) {
        const std::optional<std::int64_t> gap = OnlyGap(module, numbers, holders);
        if (!gap) continue;
        const std::string lost = ParseAdapterName(Cat(stack.prefix, *gap, '.', module)).owner;
        if (lora_.Targets(lost))
          faulty_["a target has no LoRA, though the other layers do"].push_back(lost);
      }
    }
  }

  const LoraSettings& lora_;
  Audit& audit_;
  std::map<std::string, LoraParts> modules_;
  std::map<std::string, std::vector<std::string>> faulty_;  // Names, by what is wrong with them.
};

}  // namespace

void AuditAdapter(const Checkpoint& adapter, const LoraSettings& lora, Audit& audit) {
  AdapterAuditor(lora, audit).Run(adapter);
}

}  // namespace ckptest::detail

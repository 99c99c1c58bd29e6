#include "torch/strict_load.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <string_view>
#include <utility>

#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "tensor/data.h"
#include "tensor/extras.h"
#include "tensor/name_views.h"
#include "tensor/scan.h"
#include "text/text.h"
#include "torch/conversion.h"
#include "torch/plain_entries.h"
#include "torch/strict_report.h"

namespace ckptest::detail {
namespace {

// A wrong shape says more about the cause than a wrong value does, so it is listed first.
constexpr double kWrongKind = 2;
constexpr double kWrongValues = 1;

// "norm." for "norm.weight".
std::string OwningModule(const std::string& name) { return name.substr(0, name.rfind('.') + 1); }

Tensor InMemoryOrder(const Tensor& tensor, const Slot& slot) {
  const Tensor shaped = tensor.Reshaped(slot.shape);
  if (std::ranges::is_sorted(slot.memory_order)) return shaped;
  return shaped.Permuted(slot.memory_order);
}

class Rehearsal final : public Inspection {
 public:
  Rehearsal(const Checkpoint& checkpoint, const ModuleSchema& module, const LoadOptions& options)
      : checkpoint_(WithoutExtras(checkpoint)), slots_(module.slots), options_(options) {
    RequireTensors(checkpoint, "A strict load");
    for (std::size_t i = 0; i < slots_.size(); ++i) {
      if (!IsIgnored(slots_[i].name)) wanted_.emplace(slots_[i].name, i);
    }
  }

  void Plan(const PassEntry& entry, Jobs& jobs) override {
    const std::string& name = entry.name();
    if (IsIgnored(name) || !checkpoint_.contains(name)) return;
    const Tensor& tensor = entry.tensor();
    NoticeOrigin(name, tensor);
    const auto found = wanted_.find(name);
    if (found == wanted_.end()) {
      result_.unexpected.push_back({name, tensor.shape()});
      return;
    }
    const Slot& slot = slots_[found->second];
    result_.shared.push_back({name, slot.shape});
    if (std::optional<std::string> misfit = KindMisfit(tensor, slot)) {
      result_.misfits.push_back({name, std::move(*misfit), kWrongKind});
      return;
    }
    jobs.Add({tensor}, ConversionLosses{tensor.dtype(), slot.dtype},
             [this, &name](const ConversionLosses& losses) { Finish(name, losses); });
  }

  Verdict Conclude() override {
    if (wanted_.empty() && result_.unexpected.empty()) {
      throw UsageError("LoadOptions::ignore leaves no tensor to load");
    }
    CheckTies();
    const std::set<std::string> plain = plain_.names();
    FindMissing(plain);
    for (const std::string& name : plain) {
      if (!IsIgnored(name) && !wanted_.contains(name) && !checkpoint_.contains(name)) {
        result_.unexpected_plain.push_back(name);
      }
    }
    return {result_.succeeds(), [load = result_](Voice) { return ExplainLoad(load); }};
  }

  const StrictLoad& result() const { return result_; }

 private:
  bool IsIgnored(const std::string& name) const {
    return std::ranges::any_of(options_.ignore,
                               [&](const std::string& glob) { return GlobMatches(glob, name); });
  }

  void NoticeOrigin(const std::string& name, const Tensor& tensor) {
    plain_.Notice(name, tensor);
    const std::optional<Origin>& origin = DataOf(tensor).origin;
    if (origin && origin->module_version >= 2) versioned_modules_.insert(OwningModule(name));
  }

  std::optional<std::string> KindMisfit(const Tensor& tensor, const Slot& slot) const {
    if (slot.dtype == DType::kUnknown) {
      throw UsageError(Cat("the module's ", NameText(slot.name),
                           " is unsupported: it is sparse, quantised or of an unknown dtype"));
    }
    // Python takes a vector of one value for a scalar.
    const Shape wanted = slot.shape.empty() && tensor.shape() == Shape{1} ? Shape{1} : slot.shape;
    if (auto misfit = FormMisfit(tensor, wanted, result_.target)) return misfit;
    if (options_.exact_dtypes && tensor.dtype() != slot.dtype) {
      return Cat("is ", Name(tensor.dtype()), ", the module's is ", Name(slot.dtype),
                 " (exact_dtypes is set)");
    }
    return ForbiddenConversion(tensor.dtype(), slot.dtype);
  }

  void Finish(const std::string& name, const ConversionLosses& losses) {
    const std::size_t index = wanted_.at(name);
    const Offenders& lost = losses.lost;
    if (lost.count == 0) {
      result_.loaded.push_back(index);
      return;
    }
    const bool whole = HoldsWholeNumbers(losses.to);
    result_.misfits.push_back(
        {name,
         Cat("is ", Name(losses.from), ", and ", Count(lost.count, "value"),
             whole ? " would not fit" : " would overflow", " the module's ", Name(losses.to),
             "; the first is ", FigureBeside(lost.value, std::nearbyint(lost.value.nearest())),
             " at ", PositionText(losses.from, slots_[index].shape, lost.first)),
         kWrongValues});
  }

  // Python lets the last of several tied names win.
  void CheckTies() {
    std::ranges::sort(result_.loaded);
    std::map<std::size_t, std::size_t> first_loaded;
    for (const std::size_t index : result_.loaded) {
      const auto [first, is_first] = first_loaded.emplace(slots_[index].owner, index);
      if (is_first) continue;
      if (auto conflict = TieConflict(slots_[index], slots_[first->second])) {
        result_.misfits.push_back({slots_[index].name, std::move(*conflict), kWrongValues});
      }
    }
  }

  std::optional<std::string> TieConflict(const Slot& slot, const Slot& other) const {
    const Tensor ours = InMemoryOrder(checkpoint_.at(slot.name), slot);
    const Tensor theirs = InMemoryOrder(checkpoint_.at(other.name), other);
    const std::string tie = Cat("is tied to ", NameText(other.name), " in the module, but ");
    if (ours.size() != theirs.size()) return tie + "only one of them is complex in the checkpoint";
    const Offenders found = FindDisagreements(ours, theirs, slot.dtype);
    if (found.count == 0) return std::nullopt;
    const std::string where = std::ranges::is_sorted(slot.memory_order)
                                  ? " at " + PositionText(ours.dtype(), slot.shape, found.first)
                                  : "";
    return Cat(tie, "they disagree in ", Count(found.count, "value"), "; the first is ",
               FigureBeside(found.value, found.other), " vs ",
               FigureBeside(found.other, found.value), where);
  }

  void FindMissing(const std::set<std::string>& plain) {
    std::map<std::size_t, std::string_view> present_by_owner;
    for (const auto& [name, index] : wanted_) {
      if (checkpoint_.contains(name)) present_by_owner.emplace(slots_[index].owner, name);
    }
    for (const auto& [name, index] : wanted_) {
      if (checkpoint_.contains(name)) continue;
      const auto tied = present_by_owner.find(slots_[index].owner);
      const bool has_tie = tied != present_by_owner.end();
      if (plain.contains(name)) {
        result_.misfits.push_back({name, "is a plain value, not a tensor", kWrongKind});
      } else if (!IsOptionalCounter(name) && !(has_tie && options_.accept_tied)) {
        result_.missing.push_back({name, slots_[index].shape});
        if (has_tie) result_.absent_ties.push_back({name, std::string(tied->second)});
      }
    }
  }

  // BatchNorm gained its counter in version 2. Python does without it, unless the state dict's
  // `_metadata` says that the layer was saved at that version or later.
  bool IsOptionalCounter(const std::string& name) const {
    const std::string layer = OwningModule(name);
    return name == layer + "num_batches_tracked" && !versioned_modules_.contains(layer) &&
           std::ranges::any_of(
               slots_, [&](const Slot& slot) { return slot.name == layer + "running_mean"; });
  }

  const Checkpoint checkpoint_;  // Python loads a saved module's state_dict(), which has no extras.
  const std::vector<Slot> slots_;
  const LoadOptions options_;
  std::map<std::string, std::size_t> wanted_;  // The slots that are not ignored.
  std::set<std::string> versioned_modules_;
  PlainEntries plain_;
  StrictLoad result_ = {{"module"}};
};

}  // namespace

StrictLoad RehearseLoad(const Checkpoint& checkpoint, const ModuleSchema& module,
                        const LoadOptions& options) {
  Rehearsal rehearsal(checkpoint, module, options);
  Judge(rehearsal, checkpoint);
  return rehearsal.result();
}

Check StrictLoadCheck(ModuleSchema module, LoadOptions options) {
  const std::string target = LoadTargetText(module, options);
  return {"LoadsStrictly", "loads strictly " + target, "does not load strictly " + target,
          Starting<Rehearsal>(std::move(module), std::move(options))};
}

}  // namespace ckptest::detail

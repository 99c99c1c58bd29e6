#include "checks/fidelity/pairing.h"

#include <algorithm>
#include <set>
#include <utility>

#include "checks/fidelity/forgiveness.h"
#include "checks/fidelity/name_matching.h"
#include "ckptest/layout.h"
#include "models/adapters/unmerged.h"
#include "models/layouts/architectures.h"
#include "models/layouts/expert_stacks.h"
#include "models/layouts/onnx_names.h"
#include "tensor/data.h"
#include "tensor/extras.h"
#include "tensor/name_views.h"
#include "text/errors.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::string_view kIgnoredReason = "what was ignored";

// Two GGUFs are compared as they are, unless they divide the same weights differently.
bool PairAsStored(const Checkpoint& subject, const Checkpoint& source) {
  const PairedNames names = PairNames(subject.names(), source.names());
  const std::size_t unshared = std::min(names.missing.size(), names.unexpected.size());
  if (names.shared.size() <= unshared) return false;
  return unshared == 0 || !IsGguf(subject) || !IsGguf(source) ||
         FindArchitecture(HeaderKeys(DataOf(subject).artifacts[0]).architecture()) == nullptr;
}

bool HasExpertsApart(const std::vector<std::string>& names) {
  return std::ranges::any_of(
      names, [](const std::string& name) { return name.find(".experts.0.") != name.npos; });
}

Checkpoint WithExpertsApart(const Checkpoint& checkpoint) {
  std::vector<CheckpointEntry> entries;
  for (const CheckpointEntry& entry : DataOf(checkpoint).entries) {
    const std::string name = UsualSpelling(entry.name);
    const auto stack = MayBeStackOfExperts(name) ? Unstacked(name, entry.Resolve()) : std::nullopt;
    if (!stack) entries.push_back(entry);
    for (std::size_t i = 0; stack && i < stack->restored.size(); ++i) {
      entries.push_back({stack->restored[i].name, stack->restored[i].tensor});
    }
  }
  std::ranges::sort(entries, {}, &CheckpointEntry::name);
  // A stack that is there twice stays as it is, and is reported.
  if (std::ranges::adjacent_find(entries, {}, &CheckpointEntry::name) != entries.end()) {
    return checkpoint;
  }
  return MakeCheckpoint({std::move(entries), DataOf(checkpoint).artifacts});
}

// ggml pads every shape with ones, so its tools drop those that a shape begins with.
Shape WithoutLeadingOnes(Shape shape) {
  shape.erase(shape.begin(), std::ranges::find_if(shape, [](std::int64_t n) { return n != 1; }));
  return shape;
}

void AddCounterparts(const Conversion& conversion,
                     const std::vector<const CheckpointEntry*>& entries,
                     std::vector<Counterpart>& pairs) {
  Tensors sources;
  Tensors bases;
  bool is_merged = false;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const Tensor source = entries[i]->Resolve();
    const std::optional<Tensor> base = UnmergedOf(source);
    const Shape shape = conversion.restored[i].tensor.shape();
    is_merged = is_merged || base;
    sources.push_back(source.shape() == shape ? source : source.Reshaped(shape));
    bases.push_back(base ? base->Reshaped(shape) : sources.back());
  }
  sources = conversion.convert(std::move(sources));
  if (is_merged) bases = conversion.convert(std::move(bases));
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const auto& [stored_name, stored] = conversion.stored[i];
    std::vector<std::string> names;
    for (const CheckpointEntry* entry : entries) names.push_back(entry->name);
    std::string name = stored_name;
    if (names.size() == 1) std::swap(name, names[0]);
    std::erase(names, name);
    pairs.push_back({std::move(name), std::move(names), stored, sources[i]});
    if (is_merged) pairs.back().unmerged = bases[i];
  }
}

}  // namespace

std::shared_ptr<Pairing> Pairing::Of(const Checkpoint& subject, const Checkpoint& source,
                                     const std::vector<std::string>& ignore) {
  thread_local std::weak_ptr<Pairing> latest;
  std::shared_ptr<Pairing> pairing = latest.lock();
  // One that has begun to plan belongs to an earlier pass.
  if (!pairing || pairing->planned_entry_ || &DataOf(pairing->given_subject_) != &DataOf(subject) ||
      &DataOf(pairing->given_source_) != &DataOf(source) || pairing->ignore_ != ignore) {
    pairing = std::make_shared<Pairing>(subject, source, ignore);
    latest = pairing;
  }
  return pairing;
}

Pairing::Pairing(const Checkpoint& subject, const Checkpoint& source,
                 std::vector<std::string> ignore)
    : given_subject_(subject), given_source_(source), ignore_(std::move(ignore)) {
  RequireTensors(subject, "the comparison with the source");
  RequireTensors(source, "the comparison with the source");
  for (const std::string& glob : ignore_) {
    const std::size_t plain = glob.size() - (glob.ends_with(".*") ? 1 : 0);
    (glob.find_first_of("*?") >= plain ? ignored_stems_ : other_globs_).insert(glob);
  }
  subject_ = Dequantized(subject);
  source_ = Dequantized(source);
  BringToCommonNames();
  PairTensors();
}

void Pairing::BringToCommonNames() {
  for (Checkpoint* side : {&subject_, &source_}) {
    if (IsOnnx(*side)) *side = InHuggingFaceLayout(*side);
  }
  if (!PairAsStored(subject_, source_)) {
    // Either may be a view that has been restored already.
    if (IsGguf(subject_) && !layout_.emplace(subject_).knows_a_weight()) layout_.reset();
    if (IsGguf(source_) && GgufLayout(source_).knows_a_weight()) {
      source_ = InHuggingFaceLayout(source_);
    }
  }
}

std::vector<Conversion> Pairing::ConversionsAt(std::size_t index) const {
  if (layout_) return layout_->At(index);
  const CheckpointEntry& entry = DataOf(subject_).entries[index];
  const std::vector<NamedTensor> whole = {{entry.name, entry.Resolve()}};
  std::optional<Conversion> apart;
  if (unstacks_subject_) apart = Unstacked(UsualSpelling(entry.name), whole[0].tensor);
  return {apart.value_or(Conversion{whole, whole})};
}

void Pairing::PairTensors() {
  const std::size_t count = DataOf(subject_).entries.size();
  unstacks_subject_ = !layout_ && HasExpertsApart(source_.names());
  std::vector<std::string> wanted;
  for (std::size_t index = 0; index < count; ++index) {
    for (const Conversion& conversion : ConversionsAt(index)) {
      for (const NamedTensor& target : conversion.restored) wanted.push_back(target.name);
    }
  }
  if (HasExpertsApart(wanted)) source_ = WithExpertsApart(source_);

  NameMatches matches = MatchNames(wanted, source_.names());
  wrapper_ = matches.wrapper;
  for (const auto& [ours, theirs] : matches.source_of) names_.shared.push_back(theirs);
  std::ranges::sort(names_.shared);
  if (names_.shared.empty()) {
    std::ranges::sort(wanted);
    ThrowUsageError([&](Voice voice) {
      return "nothing can be compared: " + NoCommonName(wanted, source_.names(), voice);
    });
  }

  std::set<std::string> used(names_.shared.begin(), names_.shared.end());
  Forgiveness forgiveness(subject_, source_, names_.shared);
  const auto pair = [&](const NamedTensor& target) {
    std::string& name = matches.source_of[target.name];
    if (name.empty() && !source_.contains(target.name)) {
      name = forgiveness.TiedTo(target.name, target.tensor).value_or("");
      if (name.empty()) {
        (IsExtra(DataOf(target.tensor)) ? forgiven_["what no state dict has"] : names_.unexpected)
            .push_back(target.name);
        return;
      }
      forgiven_["a tied tensor that is stored twice"].push_back(target.name);
      used.insert(name);
    }
    const CheckpointEntry* found = DataOf(source_).Find(name);
    if (found == nullptr || source_of_.contains(target.name)) {
      return names_.unexpected.push_back(target.name);
    }
    CheckpointEntry entry = *found;
    const Shape shape = target.tensor.shape();
    Tensor source = entry.Resolve();
    if (const auto cut = shape.empty() ? std::nullopt : forgiveness.CutTo(shape[0], name, source)) {
      entry = {name, source = cut->kept};
      forgiven_[cut->reason].push_back(name);
    }
    const bool is_padded = IsGguf(subject_) || IsGguf(source_);
    if (target.tensor.size() == source.size() &&
        (shape == source.shape() ||
         (is_padded && WithoutLeadingOnes(shape) == WithoutLeadingOnes(source.shape())))) {
      source_of_.emplace(target.name, std::move(entry));
    } else {
      misshapen_.push_back({name, Cat("the shape is ", ShapeText(shape), ", not ",
                                      ShapeText(found->Resolve().shape()))});
    }
  };
  for (std::size_t index = 0; index < count; ++index) {
    for (const Conversion& conversion : ConversionsAt(index)) {
      const auto is_ignored = [&](const NamedTensor& each) {
        const auto match = matches.source_of.find(each.name);
        return IsIgnored(each.name) ||
               (match != matches.source_of.end() && IsIgnored(match->second));
      };
      const bool ignores = std::ranges::any_of(conversion.stored, is_ignored) ||
                           std::ranges::any_of(conversion.restored, is_ignored);
      for (const NamedTensor& target : conversion.restored) {
        ignores ? forgiven_[kIgnoredReason].push_back(target.name) : pair(target);
      }
    }
  }
  std::ranges::sort(names_.unexpected);

  forgiveness = Forgiveness(subject_, source_, {used.begin(), used.end()});
  for (const CheckpointEntry& entry : DataOf(source_).entries) {
    if (used.contains(entry.name)) continue;
    const std::string_view reason =
        IsIgnored(entry.name) ? kIgnoredReason : forgiveness.ForLacking(entry.name);
    (reason.empty() ? names_.missing : forgiven_[reason]).push_back(entry.name);
  }
}

bool Pairing::IsIgnored(const std::string& name) const {
  for (std::size_t dot = 0; !ignored_stems_.empty() && (dot = name.find('.', dot)) != name.npos;) {
    if (ignored_stems_.contains(name.substr(0, ++dot) + '*')) return true;
  }
  return ignored_stems_.contains(name) || std::ranges::any_of(other_globs_, [&](const auto& glob) {
           return GlobMatches(glob, name);
         });
}

const std::vector<Counterpart>& Pairing::At(const PassEntry& entry) {
  if (planned_entry_ != entry.index()) planned_ = CounterpartsAt(entry.index());
  planned_entry_ = entry.index();
  return planned_;
}

// Dequantising renames some tensors. Each is planned at the first stored name that is not before
// its.
std::vector<Counterpart> Pairing::CounterpartsAt(std::size_t entry_index) const {
  const std::vector<CheckpointEntry>& given = DataOf(given_subject_).entries;
  const std::vector<CheckpointEntry>& entries = DataOf(subject_).entries;
  const auto planned_before = [&](std::size_t index) -> std::size_t {
    if (index == 0 || index == given.size()) return index == 0 ? 0 : entries.size();
    return std::ranges::upper_bound(entries, given[index - 1].name, {}, &CheckpointEntry::name) -
           entries.begin();
  };
  std::vector<Counterpart> pairs;
  for (std::size_t i = planned_before(entry_index); i < planned_before(entry_index + 1); ++i) {
    for (const Conversion& conversion : ConversionsAt(i)) {
      std::vector<const CheckpointEntry*> sources;
      for (const NamedTensor& target : conversion.restored) {
        const auto source = source_of_.find(target.name);
        if (source != source_of_.end()) sources.push_back(&source->second);
      }
      if (!sources.empty() && sources.size() == conversion.restored.size()) {
        AddCounterparts(conversion, sources, pairs);
      }
    }
  }
  return pairs;
}

std::size_t Pairing::unpaired() const {
  return names_.missing.size() + names_.unexpected.size() + misshapen_.size();
}

std::vector<std::string> Pairing::Forgiven() const {
  std::vector<std::string> clauses;
  if (!wrapper_.empty()) clauses.push_back(wrapper_);
  for (const auto& [reason, names] : forgiven_) {
    clauses.push_back(Cat(reason, " (", NamesText(names, 2), ")"));
  }
  return clauses;
}

}  // namespace ckptest::detail

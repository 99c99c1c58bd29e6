#include "formats/pytorch/sweep.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "formats/numpy/array.h"
#include "formats/pytorch/children.h"
#include "formats/pytorch/modules.h"
#include "formats/pytorch/rebuild.h"
#include "formats/pytorch/torch_save.h"

namespace ckptest::detail {
namespace {

using pickle::Kind;
using pickle::Value;

// Of the containers and objects of one pickle. Most are objects, and each of those takes one bit.
class ValueSet {
 public:
  bool contains(Value value) const {
    const pickle::Object* object = value.object();
    if (object == nullptr) return containers_.contains(value.identity());
    return object->number < objects_.size() && objects_[object->number];
  }

  // False if it was there already.
  bool Insert(Value value) {
    const pickle::Object* object = value.object();
    if (object == nullptr) return containers_.insert(value.identity()).second;
    if (contains(value)) return false;
    if (object->number >= objects_.size()) objects_.resize(2 * std::size_t{object->number} + 64);
    objects_[object->number] = true;
    return true;
  }

 private:
  std::vector<bool> objects_;
  std::unordered_set<const void*> containers_;
};

class Sweep {
 public:
  Sweep(const SavedObject& saved, const RootNames& names, std::span<const Value> listed,
        WalkBudget& budget, const SweepVisitor& visit)
      : saved_(saved), names_(names), budget_(budget), visit_(visit) {
    for (const Value& tensor : listed) listed_.Insert(tensor);
  }

  void Run() {
    Follow(saved_.pickle.root, {});
    Drain();
    const Step unattached = Keep(Keyed({}, "unattached"));
    const std::vector<Value>& discarded = saved_.pickle.discarded;
    for (std::size_t i = 0; i < discarded.size(); ++i) {
      Follow(discarded[i], Numbered(unattached, i));
      Drain();
    }
  }

 private:
  // The last key on the way to a value. The root has none.
  struct Step {
    const Step* previous = nullptr;
    std::optional<Value> key = {};
    std::size_t position = 0;
    bool into_key = false;  // The value is the key at `position`, not what lies under it.
  };

  struct Pending {
    Value value;
    Step step;
  };

  // A step that others can follow.
  Step Keep(const Step& step) {
    return step.key ? Step{.previous = &steps_.emplace_back(step)} : step;
  }
  static Step Keyed(const Step& kept, std::string_view key) {
    return {kept.previous, Value::String(Kind::kText, key)};
  }
  static Step Numbered(const Step& kept, std::size_t position) {
    return {kept.previous, Value::Int(static_cast<std::int64_t>(position))};
  }

  void Follow(Value value, const Step& step) {
    if (value.kind() < Kind::kBytes) return;
    if (IsByteString(value)) return LookAtBytes(value, step);
    if ((value.object() == nullptr && value.items().empty()) || !seen_.Insert(value)) return;
    if (listed_.contains(value) && AttachmentsOfTensor(value).empty()) return;
    pending_.push_back({value, step});
  }

  void Drain() {
    for (; !pending_.empty(); pending_.pop_front()) {
      const Value value = pending_.front().value;
      const Step here = Keep(pending_.front().step);
      if (IsSavedTensor(value)) {
        if (!listed_.contains(value)) visit_(SweptKind::kTensor, NameOf(here), value);
        for (const Value& attachment : AttachmentsOfTensor(value))
          FollowState(attachment, here, here);
      } else if (value.is(Kind::kDict)) {
        FollowEntries(value, here);
      } else if (value.is_sequence()) {
        FollowItems(value, here);
      } else {
        FollowObject(value, here);
      }
    }
  }

  void FollowEntries(Value dict, const Step& here) {
    const auto entries = dict.entries();
    // A hook's key is a counter of the process that saved it.
    const bool by_position =
        here.previous != nullptr && here.previous->key.value_or(Value()).text().ends_with("_hooks");
    for (std::size_t i = 0; i < entries.size() / 2; ++i) {
      const Value key = entries[2 * i];
      const std::string_view text = key.text();
      const bool is_group =
          (text == "_parameters" || text == "_buffers" || text == "_modules") && IsModuleDict(dict);
      const Step under_key = by_position ? Numbered(here, i) : Step{here.previous, key, i};
      Follow(entries[2 * i + 1], is_group ? here : under_key);
      Follow(key, {here.previous, key, i, /*into_key=*/true});
    }
  }

  void FollowItems(Value sequence, const Step& here) {
    const auto items = sequence.items();
    const bool has_dtype =
        sequence.is(Kind::kTuple) && std::any_of(items.begin(), items.end(), IsPickledDType);
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (has_dtype && IsByteString(items[i])) {
        visit_(SweptKind::kArrayBytes, NameOf(Numbered(here, i)), items[i]);
      } else {
        Follow(items[i], Numbered(here, i));
      }
    }
  }

  // Of several ways to a part, the first gives it its name. The last four cover every part.
  void FollowObject(Value value, const Step& here) {
    const pickle::Object& object = *value.object();
    if (IsPickledScalar(value) && IsByteString(object.arguments[1])) return;
    if (const auto module = AsPythonModule(value)) {
      Follow(module->attributes, here);
      for (const Child& entry : module->own_entries)
        Follow(entry.value, {here.previous, entry.key});
    }
    if (const auto items = ItemsOfObjectArray(value)) Follow(*items, here);
    if (OnlyWrapsItsArgument(value)) Follow(object.arguments[0], here);

    Follow(object.contents, here);
    FollowState(object.state, here, Keyed(here, "state"));
    Follow(object.arguments, here);
    Follow(object.callable, Keyed(here, "callable"));
  }

  // Attributes are a dict, or a pair of them with __slots__. Any other state is at `otherwise`.
  void FollowState(Value state, const Step& here, const Step& otherwise) {
    const bool has_slots =
        state.items().size() == 2 && state.is(Kind::kTuple) && state[1].is(Kind::kDict);
    if (!has_slots) return Follow(state, state.entries().empty() ? otherwise : here);
    Follow(state[0], here);
    Follow(state[1], here);
  }

  void LookAtBytes(Value bytes, const Step& step) {
    constexpr std::int64_t kHeadBytes = 32;
    const std::int64_t size = StringCost(bytes);
    if (size < kHeadBytes) return;
    budget_.Spend(size / 16);  // A long one is read from the file.
    const std::string head = LoadStringStart(saved_.pickle, bytes, kHeadBytes);
    const bool is_pickle = head.size() > 1 && head[0] == '\x80' && head[1] >= 2 && head[1] <= 5;
    if (is_pickle || head.starts_with(kZipMagic) || IsLegacyTorch(head)) {
      visit_(SweptKind::kSavedBytes, NameOf(step), bytes);
    } else if (head.starts_with("\x93NUMPY")) {
      visit_(SweptKind::kArrayBytes, NameOf(step), bytes);
    }
  }

  std::string NameOf(const Step& last) const {
    std::vector<const Step*> way;
    for (const Step* step = &last; step != nullptr; step = step->previous) {
      if (step->key) way.push_back(step);
    }
    if (way.empty()) return names_.itself;
    std::string name = IsSavedTensor(saved_.pickle.root) ? names_.itself + '.' : names_.prefix;
    for (auto step = way.rbegin(); step != way.rend(); ++step) {
      budget_.Spend(WalkBudget::kPerNumber);
      if (step != way.rbegin()) name += '.';
      AppendKey(saved_, (*step)->key.value_or(Value()), (*step)->position, budget_, name);
      if ((*step)->into_key) name += ".key";
    }
    return name;
  }

  const SavedObject& saved_;
  const RootNames& names_;
  WalkBudget& budget_;
  const SweepVisitor& visit_;
  ValueSet listed_;
  ValueSet seen_;
  std::deque<Step> steps_;
  std::deque<Pending> pending_;
};

}  // namespace

void SweepSavedObject(const SavedObject& saved, const RootNames& names,
                      std::span<const Value> listed, WalkBudget& budget,
                      const SweepVisitor& visit) {
  Sweep(saved, names, listed, budget, visit).Run();
}

}  // namespace ckptest::detail

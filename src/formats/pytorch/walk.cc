#include "formats/pytorch/walk.h"

#include <unordered_set>
#include <utility>
#include <vector>

#include "formats/limits.h"
#include "formats/pytorch/children.h"
#include "formats/pytorch/rebuild.h"

namespace ckptest::detail {
namespace {

class SavedObjectWalk {
 public:
  SavedObjectWalk(const SavedObject& saved, const OpenOptions& options, WalkBudget& budget,
                  TreeVisitor& visitor)
      : saved_(saved), options_(options), budget_(budget), visitor_(visitor) {}

  void Run(const RootNames& names) {
    name_ = names.itself;
    Visit({.name = name_, .key = name_}, saved_.pickle.root);
    if (!frames_.empty() && frames_[0].in_metadata) {
      name_ = names.prefix;
      frames_[0].prefix_bytes = name_.size();
    }
    while (!frames_.empty()) Step();
  }

 private:
  struct Frame {
    Children children;
    const void* identity;
    std::size_t prefix_bytes;
    bool in_metadata;
    bool in_state;
    bool in_module;
    std::size_t next = 0;
  };

  void Step() {
    Frame& frame = frames_.back();
    if (frame.next == frame.children.size()) {
      enclosing_.erase(frame.identity);
      frames_.pop_back();
      return visitor_.Leave();
    }
    const Child child = frame.children[frame.next];
    name_.resize(frame.prefix_bytes);
    AppendKey(saved_, child.key, frame.next++, budget_, name_);
    const std::string_view key = std::string_view(name_).substr(frame.prefix_bytes);
    const bool is_number = frame.children.is_array && child.value.kind() <= pickle::Kind::kFloat;
    budget_.Spend(is_number ? WalkBudget::kPerNumber : WalkBudget::kPerEntry + std::ssize(name_));
    const TreePlace place = {name_,
                             key,
                             frame.in_metadata && child.role != ChildRole::kTensorsOnly,
                             frame.in_state && child.role == ChildRole::kEntry,
                             ModuleVersion(frame.children, key),
                             frame.in_module || frame.children.is_module};
    if (child.role == ChildRole::kScalarTensor) return visitor_.OnTensor(place, child.value);
    Visit(place, child.value);
  }

  static std::optional<std::int64_t> ModuleVersion(const Children& state_dict,
                                                   std::string_view key) {
    if (state_dict.module_versions.empty()) return std::nullopt;
    const std::size_t dot = key.rfind('.');
    const auto found = state_dict.module_versions.find(key.substr(0, dot == key.npos ? 0 : dot));
    if (found == state_dict.module_versions.end()) return std::nullopt;
    return found->second;
  }

  void Visit(TreePlace place, pickle::Value value) {
    value = Unwrapped(value, budget_);
    if (IsPlainValue(value)) {
      budget_.Spend(PlainValueCost(value));
      return visitor_.OnPlain(place, value);
    }
    if (enclosing_.contains(value.identity())) return visitor_.OnPlain(place, {});
    if (!IsSavedTensor(value)) return Enter(place, value);

    budget_.Spend(WalkBudget::kPerTensor + InlineDataCost(value));
    visitor_.OnTensor(place, value);
    place.in_metadata = place.in_state = false;
    if (!AttributesOfWrapper(value).is(pickle::Kind::kNone)) Enter(place, value);
  }

  static std::int64_t PlainValueCost(pickle::Value value) {
    if (!value.is(pickle::Kind::kObject)) return value.size();
    std::int64_t cost = StringCost(value);
    for (const pickle::Value& argument : value.arguments().items()) {
      cost += WalkBudget::kPerNumber + (IsByteString(value) ? 0 : StringCost(argument));
    }
    return cost;
  }

  void Enter(const TreePlace& place, pickle::Value value) {
    if (std::ssize(frames_) >= options_.max_nesting) {
      RequireWithinLimit(saved_.region.file->path(), "the depth of nesting in the pickle",
                         frames_.size() + 1, options_, kMaxNesting);
    }
    Frame frame = {ChildrenOf(saved_, value, budget_),
                   value.identity(),
                   name_.size() + 1,
                   place.in_metadata,
                   place.in_state,
                   place.in_module};
    visitor_.Enter(place, frame.children.is_array);
    name_ += '.';
    if (frame.identity != nullptr) enclosing_.insert(frame.identity);
    frames_.push_back(std::move(frame));
  }

  const SavedObject& saved_;
  const OpenOptions& options_;
  WalkBudget& budget_;
  TreeVisitor& visitor_;
  std::vector<Frame> frames_;
  std::unordered_set<const void*> enclosing_;
  std::string name_;
};

}  // namespace

void WalkSavedObject(const SavedObject& saved, const RootNames& names, const OpenOptions& options,
                     WalkBudget& budget, TreeVisitor& visitor) {
  SavedObjectWalk(saved, options, budget, visitor).Run(names);
}

}  // namespace ckptest::detail

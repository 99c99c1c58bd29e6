#include "formats/pytorch/contents.h"

#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "formats/pytorch/extras.h"
#include "formats/pytorch/tensor_list.h"
#include "tensor/extras.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

class TensorCollector final : public TreeVisitor {
 public:
  TensorCollector(const SavedObject& saved, const RootNames& names, TensorList& list, Index& index)
      : saved_(saved), names_(names), list_(list), index_(index) {}

  void OnPlain(const TreePlace& place, pickle::Value) override {
    if (NeedsPlainName(place)) index_.artifact.plain_names.emplace_back(place.name);
  }

  void OnTensor(const TreePlace& place, pickle::Value value) override {
    const SavedTensor tensor = RebuildTensor(saved_, value, place.name, list_.options());
    Origin& origin = list_.Add(tensor, saved_.region, place.name);
    origin.module_version = place.module_version;
    origin.in_module = place.in_module;
    listed.push_back(value);
  }

  void Enter(const TreePlace& place, bool is_array) override {
    Container container = {{}, is_array, index_.tensors.size(), index_.artifact.plain_names.size()};
    const bool is_unnamed_root = open_.empty() && names_.prefix.empty();
    if (NeedsPlainName(place) && !is_unnamed_root) container.plain_name = place.name;
    open_.push_back(std::move(container));
  }

  void Leave() override {
    Container container = std::move(open_.back());
    open_.pop_back();
    if (index_.tensors.size() > container.tensors_before) return;
    if (open_.empty() && !container.plain_name) return;
    std::vector<std::string>& plain_names = index_.artifact.plain_names;
    plain_names.resize(container.plain_names_before);
    if (container.plain_name) plain_names.push_back(std::move(*container.plain_name));
  }

  std::vector<pickle::Value> listed;

 private:
  struct Container {
    std::optional<std::string> plain_name;  // In case it has no tensors.
    bool is_array;
    std::size_t tensors_before;
    std::size_t plain_names_before;
  };

  // No state dict is a list, and a list may have millions of numbers.
  bool NeedsPlainName(const TreePlace& place) const {
    return place.in_state && (open_.empty() || !open_.back().is_array);
  }

  const SavedObject& saved_;
  const RootNames& names_;
  TensorList& list_;
  Index& index_;
  std::vector<Container> open_;
};

void CollectAll(const SavedObject& saved, const RootNames& names, TensorList& list, Index& index) {
  TensorCollector collector(saved, names, list, index);
  WalkSavedObject(saved, names, list.options(), list.budget(), collector);
  AddExtras(saved, names, collector.listed, list);
}

// Freezing a module takes away its `training` flag.
bool IsFrozen(const SavedObject& script) {
  const auto entries = script.pickle.root.state().entries();
  for (std::size_t i = 0; i < entries.size(); i += 2) {
    if (entries[i].text() == "training") return false;
  }
  return true;
}

}  // namespace

TensorsByMember CollectTensors(const SavedObject& saved, const RootNames& names,
                               const OpenOptions& options, WalkBudget& budget, Index& index) {
  TensorList list(options, budget, index);
  const std::size_t before = index.tensors.size();
  CollectAll(saved, names, list, index);
  if (!saved.constants) return std::move(list.by_member);

  // Constants have no names. They are a frozen module's weights, and any other's extras.
  const RootNames constants = {names.prefix + "constants", names.prefix + "constants."};
  const bool has_any = !saved.constants->pickle.root.items().empty();
  if (has_any && (index.tensors.size() == before || IsFrozen(saved))) {
    CollectAll(*saved.constants, constants, list, index);
  } else {
    AddExtras(*saved.constants, constants, {}, list);
  }
  return std::move(list.by_member);
}

void RequireSoundTensorList(Index& index, std::int64_t own_bytes, const OpenOptions& options) {
  std::unordered_set<std::string_view> names(index.tensors.size());
  std::vector<std::string*> names_of_extras;
  std::int64_t bytes = 0;
  for (StoredTensor& tensor : index.tensors) {
    if (tensor.is_extra()) {
      names_of_extras.push_back(&tensor.name);
    } else if (!names.insert(tensor.name).second) {
      ThrowArtifactError(index.artifact.path,
                         Cat("duplicate tensor name ", Quoted(tensor.name),
                             ": two entries have it once nested keys are joined with dots"));
    }
    bytes = SaturatingSum(bytes, tensor.bytes().value_or(0));
  }
  std::unordered_map<std::string, std::int64_t> clashes;
  for (std::string* name : names_of_extras) {
    const std::string wanted = *name;
    while (!names.insert(*name).second) *name = Cat(wanted, '#', ++clashes[wanted] + 1);
  }
  RequireBoundedExpansion(index.artifact.path,
                          "reading its compressed, shared and stride-0 tensors", bytes, own_bytes,
                          options);
}

}  // namespace ckptest::detail

#include "formats/pytorch/contents.h"

#include <unordered_set>
#include <utility>

#include "formats/limits.h"
#include "formats/pytorch/rebuild.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

class TensorCollector final : public TreeVisitor {
 public:
  TensorCollector(const SavedObject& saved, const RootNames& names, const OpenOptions& options,
                  WalkBudget& budget, Index& index)
      : saved_(saved), names_(names), options_(options), budget_(budget), index_(index) {}

  void OnPlain(const TreePlace& place, pickle::Value) override {
    if (NeedsPlainName(place)) index_.artifact.plain_names.emplace_back(place.name);
  }

  void OnTensor(const TreePlace& place, pickle::Value value) override {
    if (std::ssize(index_.tensors) >= options_.max_tensors) {
      RequireWithinLimit(index_.artifact.path, "the tensor count so far", index_.tensors.size() + 1,
                         options_, kMaxTensors);
    }
    const SavedTensor tensor = RebuildTensor(saved_, value, place.name, options_);
    TensorData data = TensorOf(tensor.array, saved_.region, place.name);
    budget_.Spend(WalkBudget::kPerNumber * std::ssize(data.shape) + std::ssize(data.unsupported));
    if (data.origin) data.origin->module_version = place.module_version;
    if (!tensor.member.empty()) by_member[tensor.member].emplace_back(place.name);
    index_.tensors.push_back({std::string(place.name), std::move(data)});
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

  TensorsByMember by_member;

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
  const OpenOptions& options_;
  WalkBudget& budget_;
  Index& index_;
  std::vector<Container> open_;
};

}  // namespace

TensorsByMember CollectTensors(const SavedObject& saved, const RootNames& names,
                               const OpenOptions& options, WalkBudget& budget, Index& index) {
  TensorCollector collector(saved, names, options, budget, index);
  WalkSavedObject(saved, names, options, budget, collector);
  return std::move(collector.by_member);
}

void RequireSoundTensorList(const Index& index, std::int64_t own_bytes,
                            const OpenOptions& options) {
  std::unordered_set<std::string_view> names(index.tensors.size());
  std::int64_t bytes = 0;
  for (const StoredTensor& tensor : index.tensors) {
    if (!names.insert(tensor.name).second) {
      ThrowArtifactError(index.artifact.path,
                         Cat("duplicate tensor name ", Quoted(tensor.name),
                             ": two entries have it once nested keys are joined with dots"));
    }
    if (tensor.data.bytes) bytes = SaturatingSum(bytes, tensor.data.bytes->size());
  }
  RequireBoundedExpansion(index.artifact.path,
                          "reading its compressed, shared and stride-0 tensors", bytes, own_bytes,
                          options);
}

}  // namespace ckptest::detail

#include "formats/pytorch/extras.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <utility>

#include "ckptest/error.h"
#include "dtypes/dtype_table.h"
#include "formats/numpy/array.h"
#include "formats/pytorch/sweep.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr int kMostSavesWithinSaves = 4;
constexpr std::int64_t kMostExpansionWithinSaves = 8;  // Else the expansions would multiply.

class ExtraLister {
 public:
  ExtraLister(const SavedObject& saved, std::span<const pickle::Value> listed, TensorList& list,
              const ExtraLister* outer = nullptr)
      : saved_(saved),
        listed_(listed),
        list_(list),
        depth_(outer != nullptr ? outer->depth_ + 1 : 0),
        pickle_member_(outer != nullptr ? outer->pickle_member_ : saved.stem + ".pkl") {}

  void Run(const RootNames& names) {
    SweepSavedObject(saved_, names, listed_, list_.budget(),
                     [&](SweptKind kind, const std::string& name, pickle::Value value) {
                       kind == SweptKind::kTensor ? AddTensor(name, value)
                                                  : AddBytes(kind, name, value);
                     });
    for (const auto& [member, bytes] : saved_.stray_storages) {
      const std::string_view key = std::string_view(member).substr(saved_.stem.size() + 1);
      Add(UntypedTensor(bytes, member), Cat(names.prefix, "unattached.storage_", key));
    }
  }

 private:
  void Add(SavedTensor tensor, const std::string& name) {
    if (depth_ > 0) tensor.member = pickle_member_;
    list_.Add(tensor, saved_.region, name).is_extra = true;
  }

  void AddTensor(const std::string& name, pickle::Value value) {
    list_.budget().Spend(WalkBudget::kPerTensor + InlineDataCost(value));
    SavedTensor tensor = RebuildTensor(saved_, value, name, list_.options());
    if (tensor.array.not_dense == NotDense::kMeta || IsListedInFull(tensor.storage_key)) return;
    Add(std::move(tensor), name);
  }

  void AddBytes(SweptKind kind, const std::string& name, pickle::Value value) {
    list_.budget().Spend(WalkBudget::kPerTensor + StringCost(value) / 16);
    const Region bytes = StringContent(saved_.pickle, value).value().Labelled(Quoted(name));
    const auto inner = kind == SweptKind::kSavedBytes ? TryToLoad(bytes) : std::nullopt;
    if (!inner) return Add(UntypedTensor(bytes, pickle_member_), name);
    list_.budget().Spend(inner->pickle.size);
    ExtraLister(*inner, {}, list_, this).Run({name, name + '.'});
    if (inner->constants) {
      list_.budget().Spend(inner->constants->pickle.size);
      ExtraLister(*inner->constants, {}, list_, this)
          .Run({name + ".constants", name + ".constants."});
    }
  }

  // torch.load would not look at these bytes, so they are no reason to refuse the file.
  std::optional<SavedObject> TryToLoad(const Region& bytes) const {
    if (depth_ == kMostSavesWithinSaves) return std::nullopt;
    OpenOptions options = list_.options();
    options.max_expansion = std::min(options.max_expansion, kMostExpansionWithinSaves);
    try {
      return LoadEmbedded(bytes, options);
    } catch (const IoError&) {
      throw;
    } catch (const ArtifactError&) {
      list_.budget().Spend(bytes.size() / 2);
      return std::nullopt;
    }
  }

  // Such a storage has no value that another view of it could add.
  bool IsListedInFull(std::string_view storage_key) {
    if (storage_key.empty()) return false;
    if (!full_storages_) full_storages_ = FindFullStorages();
    return full_storages_->contains(storage_key);
  }

  std::unordered_set<std::string_view> FindFullStorages() const {
    std::unordered_set<std::string_view> keys;
    for (const pickle::Value& value : listed_) {
      if (IsPickledArray(value)) continue;
      const SavedTensor tensor = RebuildTensor(saved_, value, "", list_.options());
      const StoredArray& array = tensor.array;
      if (tensor.storage_key.empty() || !array.unsupported.empty()) continue;
      const std::int64_t held = saved_.storages.at(tensor.storage_key).size() / array.type.bytes;
      if (ElementCount(array.shape) == held && IsRowMajor(array.shape, LayoutOf(array).strides)) {
        keys.insert(tensor.storage_key);
      }
    }
    return keys;
  }

  const SavedObject& saved_;
  std::span<const pickle::Value> listed_;
  TensorList& list_;
  int depth_;                  // How many byte strings it lies in.
  std::string pickle_member_;  // The outermost pickle.
  std::optional<std::unordered_set<std::string_view>> full_storages_;
};

}  // namespace

void AddExtras(const SavedObject& saved, const RootNames& names,
               std::span<const pickle::Value> listed, TensorList& list) {
  ExtraLister(saved, listed, list).Run(names);
}

}  // namespace ckptest::detail

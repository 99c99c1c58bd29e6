#include "formats/pytorch/torch_save.h"

#include <nlohmann/json.hpp>
#include <utility>

#include "formats/pytorch/contents.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

WalkBudget BudgetFor(const SavedObject& saved, const OpenOptions& options) {
  const std::int64_t constants = saved.constants ? saved.constants->pickle.size : 0;
  return {saved.region.file->path(), saved.pickle.size + constants, options};
}

Index StartTorchIndex(const FilePtr& file, Format format) {
  Index index;
  index.artifact.path = file->path();
  index.artifact.format = format;
  index.artifact.files = {file};
  return index;
}

// A tensor that was saved on its own is named after the file, as in .npy.
TensorsByMember AddSavedTensors(const SavedObject& saved, const OpenOptions& options,
                                Index& index) {
  WalkBudget budget = BudgetFor(saved, options);
  const RootNames names = {index.artifact.path.stem().string(), ""};
  TensorsByMember held = CollectTensors(saved, names, options, budget, index);
  RequireSoundTensorList(index, saved.region.size(), options);
  if (saved.pickle.has_text_ids) {
    index.artifact.flaws.push_back(
        Cat(PathText(index.artifact.path.filename()),
            " has tensors in pickle protocol 0, which torch.load refuses; save it with another"));
  }
  return held;
}

// The pickle is parsed again for this, so that an open checkpoint does not hold its objects.
nlohmann::json TorchMetadata(const SavedObject& saved, const OpenOptions& options) {
  WalkBudget budget = BudgetFor(saved, options);
  return PlainValues(saved, options, budget).value_or(nlohmann::json::object());
}

}  // namespace

bool IsTorchZip(const ZipArchive& zip) { return FindTorchRoot(zip).has_value(); }

Index ReadTorchZip(ZipArchive& zip, const OpenOptions& options) {
  const FilePtr file = zip.region().file;
  const SavedObject saved = LoadZipped(zip, options);
  Index index = StartTorchIndex(file, saved.constants ? kTorchScriptFormat : kTorchSaveFormat);
  TensorsByMember held = AddSavedTensors(saved, options, index);
  index.artifact.metadata = [file, options] {
    ZipArchive again(Region::Whole(file), options);
    return TorchMetadata(LoadZipped(again, options), options);
  };
  index.artifact.checksums = [file, options, held = std::move(held)] {
    return ZipArchive(Region::Whole(file), options).Checksums(held);
  };
  return index;
}

Index ReadLegacyTorch(const FilePtr& file, const OpenOptions& options) {
  const SavedObject saved = LoadLegacy(Region::Whole(file), options);
  Index index = StartTorchIndex(file, kLegacyTorchFormat);
  AddSavedTensors(saved, options, index);
  if (saved.trailing_bytes > 0) {
    index.artifact.flaws.push_back(Cat(PathText(file->path().filename()), " has ",
                                       Count(saved.trailing_bytes, "byte"),
                                       " after its last storage"));
  }
  index.artifact.metadata = [file, options] {
    return TorchMetadata(LoadLegacy(Region::Whole(file), options), options);
  };
  return index;
}

}  // namespace ckptest::detail

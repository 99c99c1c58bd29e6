// What one call of torch.save wrote: a pickle, and the storages that it refers to.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "formats/pickle/pickle.h"
#include "formats/pytorch/script_classes.h"
#include "formats/stored_array.h"
#include "formats/zip/zip_archive.h"

namespace ckptest::detail {

// A persistent id that stands for a storage.
struct StorageReference {
  std::string_view key;
  std::string_view type_name;  // As ElementTypeNamed takes it. "uint8" for an untyped storage.
  std::int64_t count;          // Of elements.
  pickle::Value view;          // In old files, a part of the storage: (key, offset, count).
};

// Nullopt if the id stands for something else, or is malformed.
std::optional<StorageReference> AsStorageReference(pickle::Value id);

struct SavedObject {
  Region region = {};
  pickle::Pickle pickle = {};
  std::unordered_map<std::string_view, Region> storages = {};  // Each that the pickle refers to.
  bool big_endian = false;
  std::string stem = {};  // "archive/data", for archive/data.pkl and archive/data/<key>.
  ScriptClasses script_classes = {};
  std::int64_t trailing_bytes = 0;  // After the last storage of a legacy file.
  // Storages in the zip that the pickle does not refer to, by their members' names.
  std::vector<std::pair<std::string, Region>> stray_storages = {};
  std::unique_ptr<SavedObject> constants = {};  // TorchScript's second pickle.
};

// The folder that holds data.pkl, if any does.
std::optional<std::string> FindTorchRoot(const ZipArchive& zip);

// What the "byteorder" member of that folder says.
bool IsBigEndianZip(ZipArchive& zip, const std::string& root);

// Each throws ArtifactError unless the pickle is sound and every storage is there in full.
SavedObject LoadZipped(ZipArchive& zip, const OpenOptions& options);
SavedObject LoadLegacy(const Region& region, const OpenOptions& options);
// Either of those, or a pickle on its own, inside another file.
SavedObject LoadEmbedded(const Region& region, const OpenOptions& options);

}  // namespace ckptest::detail

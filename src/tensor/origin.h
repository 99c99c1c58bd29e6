// Where a checkpoint and its tensors came from. Views keep both.
#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/byte_source.h"
#include "io/file.h"

namespace ckptest::detail {

// A CRC-32 that a file records for some of its bytes.
struct StoredChecksum {
  FilePtr file;
  std::string member;                // What the file calls those bytes.
  std::vector<std::string> tensors;  // The tensors that they hold, if any.
  Bytes bytes;
  std::uint32_t crc32 = 0;
};

// Each reader's header defines its own, such as kGgufFormat. Compare with those, never with a name.
struct Format {
  std::string_view name;  // For people: "safetensors", "GGUF", "torch.save".

  friend bool operator==(const Format&, const Format&) = default;
};

// What one call of Checkpoint::Open found, apart from the tensors.
struct Artifact {
  std::filesystem::path path;  // As it was given.
  Format format;
  std::vector<FilePtr> files;
  std::vector<FilePtr> side_files;  // They hold no tensors, but were relied on: a shard index.
  std::vector<std::string> tensor_names;  // Sorted. They tell what a view has left out.
  // These two work on demand, and may be null: a vocabulary is large, and few tests want it.
  std::function<nlohmann::json()> metadata;
  std::function<std::vector<StoredChecksum>()> checksums;
  // Disagreements that do not stop it from opening, such as a stray shard. One escaped line each.
  std::vector<std::string> flaws;
  // Flaws that take reading values to find, such as ranks' copies that differ. May be null.
  std::function<std::vector<std::string>()> find_flaws;
  // If a folder was opened, its other weight files, which no check reads. They are no flaw.
  std::vector<std::string> unopened;
  std::string part_of;  // If the file holds only a part of a model: "one shard of several".
  // The flattened names of a pickle's values that are not tensors, which a strict load must see.
  std::vector<std::string> plain_names;
  // The IoError of a folder that could not be searched for stray shards, so `flaws` may lack some.
  std::exception_ptr failed_listing;

  // Its own path, and those of its files and side files.
  std::vector<std::filesystem::path> Paths() const;

  // Throws IoError unless this is all that there is to know, and no file has changed since.
  void RequireCurrent() const;
};

struct Origin {
  std::shared_ptr<const Artifact> artifact;
  std::string name;        // Before any view renamed it.
  std::int64_t order = 0;  // Its place among the artifact's tensors, as they were written.
  FilePtr file;            // Null if it is spread over several.
  bool in_module = false;  // It was saved as a part of a whole module, not of its state dict.
  bool is_extra = false;   // No state dict would have it: see tensor/extras.h.
  // Where in `file` the tensor's bytes lie, if they lie there in order and uncompressed.
  std::optional<std::int64_t> offset;
  // What a state dict's `_metadata` gives as the version of the module that owns the tensor.
  std::optional<std::int64_t> module_version;
  bool as_stored = true;  // No view has changed, moved or left out any of its bytes.
};

}  // namespace ckptest::detail

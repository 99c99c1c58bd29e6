// A distributed checkpoint whose files are all there, and the reading of its blobs.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "formats/dcp/metadata.h"
#include "formats/index.h"
#include "formats/pytorch/saved_object.h"

namespace ckptest::detail {

struct DcpDataFile {
  FilePtr file;
  // If its chunks are in a safetensors image, and not in blobs: those, by name.
  std::optional<std::unordered_map<std::string, TensorData>> image = {};
};

// Immutable once it is made, and kept alive by whatever reads it later.
struct DcpStore {
  Path directory;
  OpenOptions options;
  std::vector<DcpDataFile> files = {};
  std::vector<DcpEntry> entries = {};
  std::int64_t bytes = 0;  // Of all the files.

  void AddFile(FilePtr file, std::optional<Index> image);

  // The blob's content, which is decoded once if it is compressed.
  Region Open(const DcpEntry& entry, const DcpChunk& chunk, const DcpBlob& blob) const;

  // Throws ArtifactError unless the chunk is there, with the type and the shape that it should
  // have.
  StoredArray ReadChunk(const DcpEntry& entry, const DcpChunk& chunk, const DcpBlob& blob) const;

  // Of an entry that is no tensor. Nullopt if a custom planner wrote something of its own.
  std::optional<SavedObject> ReadObject(const DcpEntry& entry) const;

  // For a loop that reads the headers of the entries' blobs. Those of distant files are fetched
  // many at once, ahead of it.
  void ForEachEntryAndItsHeaders(const std::function<void(const DcpEntry&)>& visit) const;

  std::vector<StoredChecksum> Checksums() const;
};

// Reads the headers of the tensor's chunks: now, or if `defer` when it is first read.
TensorData AssembleDcpTensor(const std::shared_ptr<const DcpStore>& store, const DcpEntry& entry,
                             bool defer);

}  // namespace ckptest::detail

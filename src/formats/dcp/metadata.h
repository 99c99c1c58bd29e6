// What a distributed checkpoint's .metadata says: its entries, and where their pieces are.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "formats/stored_array.h"

namespace ckptest::detail {

// A range of a data file. It usually holds one torch.save zip.
struct DcpBlob {
  std::size_t file = 0;  // A position in DcpMetadata::files.
  std::int64_t offset = 0;
  std::int64_t length = 0;
  bool zstd = false;
};

struct DcpChunk {
  Shape corner;
  Shape shape;
  // More than one if ranks that saved without collectives each wrote it.
  std::vector<DcpBlob> copies;
};

struct DcpEntry {
  std::string name;
  bool is_tensor = false;  // Otherwise it is any Python object, in one chunk.
  ElementType type = {};
  Shape shape = {};
  std::vector<DcpChunk> chunks = {};                                   // Without the empty ones.
  std::string unsupported = {};                                        // As in StoredArray.
  std::vector<std::variant<std::string, std::int64_t>> key_path = {};  // If it is no tensor.
};

struct DcpFile {
  std::string name;
  std::int64_t expected_size = 0;
};

struct DcpMetadata {
  std::vector<DcpFile> files;
  std::vector<DcpEntry> entries;
};

// Reads .metadata, or joins the metadata of each rank. Throws ArtifactError if one is malformed, or
// names a file outside its directory.
DcpMetadata ReadDcpMetadata(const std::vector<FilePtr>& files, const OpenOptions& options);

}  // namespace ckptest::detail

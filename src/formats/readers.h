// One reader for each format. Each reads headers only, and throws ArtifactError for a file that
// cannot be read in full.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"
#include "formats/index.h"
#include "io/file.h"

namespace ckptest::detail {

Index ReadSafetensors(const FilePtr& file, const OpenOptions& options);
// An image that fills `file` from `offset` to its end, as DCP can append one.
Index ReadSafetensorsAt(const FilePtr& file, std::int64_t offset, const OpenOptions& options);

// One GGUF file, whether or not it is a part of a split.
Index ReadGguf(const FilePtr& file, const OpenOptions& options);

// torch.save, TorchScript or .npz, told apart by their members.
Index ReadZipArchive(const FilePtr& file, const OpenOptions& options);

// `head` is the file's first bytes.
bool IsLegacyTorch(std::string_view head);
Index ReadLegacyTorch(const FilePtr& file, const OpenOptions& options);

Index ReadNpy(const FilePtr& file, const OpenOptions& options);

// Whether a directory with these file names is a torch.distributed.checkpoint, finished or not.
// That includes the safetensors shards of its distributed Hugging Face writer.
bool IsDcpDirectory(const std::vector<std::string>& file_names);
Index ReadDcp(const std::filesystem::path& directory, const OpenOptions& options);

}  // namespace ckptest::detail

// Finds the files of a distributed checkpoint, and checks that each is there in full.
#pragma once

#include <string_view>

#include "formats/dcp/store.h"

namespace ckptest::detail {

// Fills in the artifact's files, format and flaws.
DcpStore OpenDcpStore(const Path& directory, const OpenOptions& options, Artifact& artifact);

// What HuggingFaceStorageWriter saves from many ranks: safetensors files with a chunk of each
// tensor, named "shard-00001-model-00001-of-00001.safetensors", and no metadata beside them.
bool IsDcpSafetensorsName(std::string_view name);
DcpStore OpenDcpSafetensors(const Path& directory, const std::vector<std::string>& names,
                            const OpenOptions& options, Artifact& artifact);

}  // namespace ckptest::detail

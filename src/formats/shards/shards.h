// One checkpoint in several files. In each function `path` is what the user opened: errors and the
// artifact are named after it.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "formats/index.h"
#include "formats/shards/shard_names.h"

namespace ckptest::detail {

// Reads the shard at a position in the list. It runs on several threads at once.
using ShardReader = std::function<Index(const FilePtr&, std::size_t)>;

// Throws one ArtifactError that lists every shard that is absent, short or otherwise damaged.
// By default each is read as whatever its content is.
std::vector<Index> ReadShards(const Path& path, const Path& folder,
                              const std::vector<std::string>& names, const OpenOptions& options,
                              const ShardReader& read = {});

// `shards` is not empty. Where their metadata have the same key, the earliest counts.
Index JoinShards(const Path& path, std::vector<Index> shards);

// Records a flaw if other files in `folder` are named like the shards.
void NoteStrayShards(const Path& folder, const std::vector<std::string>& names, Artifact& artifact);

// All the shards that are named like `shard`, with no index to go by.
Index ReadNumberedShards(const Path& folder, const NumberedName& shard, const OpenOptions& options);

// The shards that a file such as model.safetensors.index.json names.
Index ReadShardIndex(const FilePtr& file, const OpenOptions& options);

// Whether any file that an index names is beside it. True if the index itself is damaged.
bool HasAnyIndexedShard(const Path& index_path, const OpenOptions& options);

}  // namespace ckptest::detail

// GGUF files, whole or split into parts named "model-00001-of-00003.gguf".
#pragma once

#include <string_view>

#include "formats/gguf/header.h"
#include "formats/index.h"
#include "formats/shards/shard_names.h"

namespace ckptest::detail {

inline constexpr Format kGgufFormat = {"GGUF"};

inline bool StartsAsGguf(std::string_view head) { return head.starts_with("GGUF"); }

// One file, whether or not it is a part of a split.
Index ReadGguf(const FilePtr& file, const OpenOptions& options);

// One file's tensors, checked against its size.
Index IndexGguf(const FilePtr& file, GgufHeader header, const OpenOptions& options);

// The file or, if its keys say that it is a part of a split, all the parts beside it.
Index ReadGgufOrItsSplit(const FilePtr& file, const OpenOptions& options);

// All the parts named like `part` in `folder`. Errors and the artifact are named after `path`.
Index ReadGgufSplit(const Path& path, const Path& folder, const NumberedName& part,
                    const OpenOptions& options);

}  // namespace ckptest::detail

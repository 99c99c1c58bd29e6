// torch.distributed.checkpoint: a directory in which each rank has saved its chunks of the tensors.
#pragma once

#include <string>
#include <vector>

#include "formats/index.h"

namespace ckptest::detail {

inline constexpr Format kDcpFormat = {"DCP"};

// Whether a directory with these file names is a torch.distributed.checkpoint, finished or not.
// That includes the safetensors shards of its distributed Hugging Face writer.
bool IsDcpDirectory(const std::vector<std::string>& file_names);
Index ReadDcp(const Path& directory, const OpenOptions& options);

}  // namespace ckptest::detail

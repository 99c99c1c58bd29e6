#include "cli/contents.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace ckptest::detail::cli {

Checkpoint KeepIf(const Checkpoint& checkpoint,
                  const std::function<bool(const CheckpointEntry&)>& keep) {
  CheckpointData data = DataOf(checkpoint);
  std::erase_if(data.entries, [&](const CheckpointEntry& entry) { return !keep(entry); });
  return MakeCheckpoint(std::move(data));
}

const Artifact& ArtifactOf(const Checkpoint& checkpoint) {
  return *DataOf(checkpoint).artifacts.at(0);
}

std::int64_t TensorBytes(const Tensor& tensor) {
  const Bytes& bytes = DataOf(tensor).bytes;
  return bytes ? bytes->size() : 0;
}

std::int64_t FileBytes(const Checkpoint& checkpoint) {
  std::int64_t bytes = 0;
  for (const FilePtr& file : ArtifactOf(checkpoint).files) bytes += file->size();
  return bytes;
}

std::int64_t BytesOfOnePass(const Checkpoint& checkpoint,
                            const std::function<bool(const CheckpointEntry&)>& is_read) {
  // Compressed tensors are larger than what is read for them.
  const std::int64_t most = FileBytes(checkpoint);
  std::int64_t bytes = 0;
  for (const CheckpointEntry& entry : DataOf(checkpoint).entries) {
    if (!is_read || is_read(entry)) bytes = std::min(most, bytes + TensorBytes(entry.Resolve()));
  }
  return bytes;
}

}  // namespace ckptest::detail::cli

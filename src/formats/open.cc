// Checkpoint::Open.
#include <new>
#include <optional>
#include <string>
#include <utility>

#include "ckptest/checkpoint.h"
#include "formats/detect.h"
#include "formats/diffusers/pipeline.h"
#include "formats/format_table.h"
#include "formats/limits.h"
#include "formats/non_checkpoints.h"
#include "formats/shards/directory.h"
#include "formats/shards/ranks.h"
#include "io/float_environment.h"
#include "io/read_watch.h"
#include "io/store.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

// TensorFlow names a bundle by the part that its files share, which is no file itself.
void RefuseBundleNamedByPrefix(const Path& path) {
  const Path index = Path(path) += ".index";
  if (!IsAbsent(path) || !IsFile(index)) return;
  if (const FormatRow* row = FormatByHead(ReadHead(*File::Open(index))); row && !row->is_read()) {
    ThrowArtifactError(path, Cat("no such file, and ", PathText(index.filename()), " is ",
                                 UnreadFormatText(*row)));
  }
}

Index ReadAnyPath(const Path& path, const OpenOptions& options) {
  if (IsFolder(path)) return ReadDirectory(path, options);
  RefuseBundleNamedByPrefix(path);
  const FilePtr file = File::Open(path);
  const std::string name = path.filename().string();
  if (name == kPipelineIndexName) {
    return ReadDirectory(path.has_parent_path() ? path.parent_path() : ".", options);
  }
  // One rank's file holds only pieces of the tensors, so it stands for its whole directory.
  if (const FormatRow* format = FormatByFolder({name})) {
    return format->read_folder(path.has_parent_path() ? path.parent_path() : ".", options);
  }
  Index index = ReadFileAndItsParts(file, options);
  const std::optional<NumberedName> shard = ParseNumberedName(name);
  if (shard && shard->count > 1 && index.artifact.files.size() == 1) {
    index.artifact.part_of = "one shard of several";
  }
  NoteTensorParallelRank(path, options, index);
  return index;
}

}  // namespace
}  // namespace detail

Checkpoint Checkpoint::Open(const Path& path) { return Open(path, OpenOptions{}); }

Checkpoint Checkpoint::Open(const Path& path, const OpenOptions& options) {
  const detail::DefaultFloatEnvironment environment;
  detail::RequireUsableLimits(options);
  try {
    const Path pinned = detail::Pinned(path);
    detail::Index index =
        detail::WatchingReads([&] { return detail::ReadAnyPath(pinned, options); });
    index.artifact.path = pinned;
    return detail::MakeCheckpoint(std::move(index));
  } catch (const std::bad_alloc&) {
    detail::ThrowIoError(path, "there is not enough memory for its list of tensors");
  }
}

}  // namespace ckptest

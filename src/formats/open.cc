#include "formats/open.h"

#include <new>
#include <utility>

#include "formats/dcp/dcp.h"
#include "formats/detect.h"
#include "formats/limits.h"
#include "formats/shards/directory.h"
#include "io/read_watch.h"
#include "io/store.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

Index ReadAnyPath(const Path& path, const OpenOptions& options) {
  if (IsFolder(path)) return ReadDirectory(path, options);
  const FilePtr file = File::Open(path);
  // One rank's file holds only pieces of the tensors, so it stands for its whole directory.
  if (IsDcpDirectory({path.filename().string()})) {
    return ReadDcp(path.has_parent_path() ? path.parent_path() : ".", options);
  }
  return ReadFileAndItsParts(file, options);
}

}  // namespace

bool OpensAsCheckpoint(const Path& path) {
  try {
    Checkpoint::Open(path);
    return true;
  } catch (const IoError&) {
    throw;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace detail

Checkpoint Checkpoint::Open(const Path& path) { return Open(path, OpenOptions{}); }

Checkpoint Checkpoint::Open(const Path& path, const OpenOptions& options) {
  detail::RequireUsableLimits(options);
  try {
    detail::Index index = detail::WatchingReads([&] { return detail::ReadAnyPath(path, options); });
    index.artifact.path = path;
    return detail::MakeCheckpoint(std::move(index));
  } catch (const std::bad_alloc&) {
    detail::ThrowIoError(path, "there is not enough memory for its list of tensors");
  }
}

}  // namespace ckptest

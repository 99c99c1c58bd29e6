#include "ckptest/bundle.h"

#include "evidence/gzip.h"
#include "evidence/object_file.h"
#include "io/file.h"
#include "text/text.h"

namespace ckptest {

std::string ReadBytes(const Path& path) { return ReadBytes(path, {}); }

std::string ReadBytes(const Path& path, const ReadOptions& options) {
  using namespace detail;
  const FilePtr file = File::Open(path);
  if (IsGzip(*file)) return InflateGzip(*file, options.max_bytes);
  if (file->size() > options.max_bytes) {
    ThrowArtifactError(path,
                       Cat("its ", Count(file->size(), "byte"), " are over the limit of ",
                           ByteSize(options.max_bytes), "; ReadOptions::max_bytes raises it"));
  }
  return ReadString(*file, 0, file->size());
}

ObjectFile ReadObject(const Path& path) { return ReadObject(path, {}); }

ObjectFile ReadObject(const Path& path, const ReadOptions& options) {
  using namespace detail;
  const FilePtr file = File::Open(path);
  if (!IsGzip(*file)) return ParseObjectFile(*file, path);
  const std::string content = InflateGzip(*file, options.max_bytes);
  return ParseObjectFile(*BorrowedBytes(std::as_bytes(std::span(content))), path);
}

}  // namespace ckptest

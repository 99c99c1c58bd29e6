#include "ckptest/bundle.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "evidence/object_file.h"
#include "io/inflate.h"
#include "io/read_watch.h"
#include "io/region.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

// Also true of a .gz file that was cut before its second byte.
bool IsGzip(const File& file) {
  constexpr std::string_view kMagic = "\x1f\x8b";
  const std::string head = ReadString(file, 0, std::min<std::int64_t>(file.size(), 2));
  return head == kMagic || (kMagic.starts_with(head) && file.path().extension() == ".gz");
}

[[noreturn]] void RefuseLongContent(const Region& file, std::string_view cause,
                                    const ReadOptions& options) {
  file.Fail(Cat(cause, " the limit of ", ByteSize(options.max_bytes),
                "; ReadOptions::max_bytes raises it"));
}

std::string InflateGzip(const Region& file, const ReadOptions& options) {
  std::optional<std::string> content = InflateAll(Codec::kGzip, file, options.max_bytes);
  if (!content) RefuseLongContent(file, "it inflates past", options);
  return std::move(*content);
}

}  // namespace
}  // namespace detail

std::string ReadBytes(const Path& path) { return ReadBytes(path, {}); }

std::string ReadBytes(const Path& path, const ReadOptions& options) {
  using namespace detail;
  const Region whole = Region::Whole(File::Open(path));
  return WatchingReads([&] {
    if (IsGzip(*whole.file)) return InflateGzip(whole, options);
    if (whole.size() > options.max_bytes) {
      RefuseLongContent(whole, Cat("its ", Count(whole.size(), "byte"), " are over"), options);
    }
    return ReadString(*whole.bytes, 0, whole.size());
  });
}

ObjectFile ReadObject(const Path& path) { return ReadObject(path, {}); }

ObjectFile ReadObject(const Path& path, const ReadOptions& options) {
  using namespace detail;
  const Region whole = Region::Whole(File::Open(path));
  return WatchingReads([&] {
    if (!IsGzip(*whole.file)) return ParseObjectFile(whole);
    const std::string content = InflateGzip(whole, options);
    return ParseObjectFile(whole.DecodedAs(BorrowedBytes(std::as_bytes(std::span(content)))));
  });
}

}  // namespace ckptest

#include "formats/detect.h"

#include <algorithm>
#include <string>
#include <vector>

#include "formats/format_table.h"
#include "formats/json_text.h"
#include "formats/non_checkpoints.h"
#include "formats/shards/shards.h"
#include "text/names.h"
#include "text/text.h"
#include "text/unicode.h"

namespace ckptest::detail {
namespace {

[[noreturn]] void RefuseUnreadFormat(const File& file, const FormatRow& row) {
  ThrowArtifactError(file.path(),
                     "not a checkpoint that can be read: it is " + UnreadFormatText(row));
}

// The row whose `read` takes a file that is no zip.
const FormatRow& RequireFormatRow(const File& file, std::string_view head) {
  const FormatRow* row = FormatByHead(head);
  if (row != nullptr && row->read != nullptr) return *row;
  // Some formats have no magic, and may well start with zeros.
  if (row == nullptr && !head.empty() && !IsPointerToContent(head)) {
    row = FormatByName(file.path().filename().string());
  }
  if (row != nullptr && !row->is_read()) RefuseUnreadFormat(file, *row);
  ThrowArtifactError(file.path(), "not a checkpoint: " + DescribeNonCheckpoint(head));
}

Index ReadZip(const FilePtr& file, const OpenOptions& options) {
  ZipArchive zip(Region::Whole(file), options);
  if (const FormatRow* row = FormatByMembers(zip)) {
    if (row->read_zip == nullptr) RefuseUnreadFormat(*file, *row);
    return row->read_zip(zip, options);
  }
  const auto members = zip.members();
  std::vector<std::string> names;
  for (const ZipMember& member : members.first(std::min<std::size_t>(members.size(), 3))) {
    names.emplace_back(member.name);
  }
  zip.region().Fail(Cat("unsupported: a zip with neither PyTorch's data.pkl nor .npy members; its ",
                        Count(std::ssize(members), "member"), " start with ", NamesText(names)));
}

// The length at the start of safetensors can spell anything, so the table is asked first.
bool IsZipHead(std::string_view head) { return StartsAsZip(head) && FormatByHead(head) == nullptr; }
bool IsJsonHead(std::string_view head) {
  return StartsAsJsonObject(AsUtf8(head)) && FormatByHead(head) == nullptr;
}

}  // namespace

Index ReadFileAndItsParts(const FilePtr& file, const OpenOptions& options) {
  const std::string head = ReadHead(*file);
  if (IsZipHead(head)) return ReadZip(file, options);
  if (IsJsonHead(head)) {
    const FormatRow* named = FormatByName(file->path().filename().string());
    if (named != nullptr && !named->is_read()) RefuseUnreadFormat(*file, *named);
    return ReadShardIndex(file, options);
  }
  const FormatRow& row = RequireFormatRow(*file, head);
  return (row.read_with_parts != nullptr ? row.read_with_parts : row.read)(file, options);
}

Index ReadFileAlone(const FilePtr& file, const OpenOptions& options) {
  const std::string head = ReadHead(*file);
  if (IsZipHead(head)) return ReadZip(file, options);
  if (IsJsonHead(head)) {
    ThrowArtifactError(file->path(), "not a shard: " + DescribeNonCheckpoint(head));
  }
  return RequireFormatRow(*file, head).read(file, options);
}

void RequireFormat(const File& file) {
  const std::string head = ReadHead(file);
  if (!IsZipHead(head)) RequireFormatRow(file, head);
}

}  // namespace ckptest::detail

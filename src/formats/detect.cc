#include "formats/detect.h"

#include "formats/gguf/gguf.h"
#include "formats/non_checkpoints.h"
#include "formats/readers.h"
#include "formats/shards/shards.h"
#include "text/text.h"
#include "text/unicode.h"

namespace ckptest::detail {
namespace {

bool OpensJsonObject(std::string_view text) {
  const std::size_t first = text.find_first_not_of(" \t\r\n");
  return first != text.npos && text[first] == '{';
}

// safetensors has no magic, and its length can spell another format's. What sets it apart is that
// the length's upper half is zero, and that JSON follows, perhaps after much padding.
bool StartsAsSafetensors(std::string_view head) {
  if (head.size() <= 8 || head.substr(4, 4) != std::string_view("\0\0\0\0", 4)) return false;
  return OpensJsonObject(Cat(head.substr(8), '{'));
}

// Its reader can then say that the length is absurd.
bool StartsAsDamagedSafetensors(std::string_view head) {
  return head.size() > 8 && head.substr(8).starts_with("{\"") && !LooksLikeText(head.substr(0, 8));
}

bool StartsAsGguf(std::string_view head) { return head.starts_with("GGUF"); }
bool StartsAsNpy(std::string_view head) { return head.starts_with("\x93NUMPY"); }
bool StartsAsZip(std::string_view head) {
  return head.starts_with("PK\3\4") || head.starts_with("PK\5\6");
}
bool StartsAsJson(std::string_view head) { return OpensJsonObject(AsUtf8(head)); }

struct FormatRow {
  using Reader = Index (*)(const FilePtr&, const OpenOptions&);

  Format format;
  bool (*matches)(std::string_view head);
  Reader read_alone;                 // Null if it holds no tensors itself.
  Reader read_with_parts = nullptr;  // Null if it has none.
};

// The first row that matches counts.
constexpr FormatRow kFormatRows[] = {
    {Format::kSafetensors, StartsAsSafetensors, ReadSafetensors},
    {Format::kGguf, StartsAsGguf, ReadGguf, ReadGgufOrItsSplit},
    {Format::kZip, StartsAsZip, ReadZipArchive},
    {Format::kLegacyTorch, IsLegacyTorch, ReadLegacyTorch},
    {Format::kNpy, StartsAsNpy, ReadNpy},
    {Format::kSafetensors, StartsAsDamagedSafetensors, ReadSafetensors},
    {Format::kJson, StartsAsJson, nullptr, ReadShardIndex},
};

const FormatRow* FindFormatRow(std::string_view head) {
  for (const FormatRow& row : kFormatRows) {
    if (row.matches(head)) return &row;
  }
  return nullptr;
}

const FormatRow& RequireFormatRow(const File& file) {
  const std::string head = ReadHead(file);
  const FormatRow* row = FindFormatRow(head);
  if (!row) ThrowArtifactError(file.path(), "not a checkpoint: " + DescribeNonCheckpoint(head));
  return *row;
}

}  // namespace

std::optional<Format> DetectFormat(std::string_view head) {
  const FormatRow* row = FindFormatRow(head);
  return row ? std::optional(row->format) : std::nullopt;
}

Format RequireFormat(const File& file) { return RequireFormatRow(file).format; }

Index ReadFileAndItsParts(const FilePtr& file, const OpenOptions& options) {
  const FormatRow& row = RequireFormatRow(*file);
  return (row.read_with_parts ? row.read_with_parts : row.read_alone)(file, options);
}

Index ReadFileAlone(const FilePtr& file, const OpenOptions& options) {
  const FormatRow& row = RequireFormatRow(*file);
  if (!row.read_alone) {
    ThrowArtifactError(file->path(), "not a shard: " + DescribeNonCheckpoint(ReadHead(*file)));
  }
  return row.read_alone(file, options);
}

}  // namespace ckptest::detail

#include "formats/safetensors/safetensors.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "dtypes/dtype_table.h"
#include "formats/extents.h"
#include "formats/json_text.h"
#include "formats/limits.h"
#include "formats/non_checkpoints.h"
#include "formats/safetensors/safetensors_header.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kSafetensorsLengthBytes = 8;

using Forms = std::vector<std::shared_ptr<const PlainForm>>;  // One for each type of a header.

std::int64_t ReadSafetensorsHeaderLength(const File& file, std::int64_t offset,
                                         const OpenOptions& options) {
  const std::int64_t available = file.size() - offset - kSafetensorsLengthBytes;
  if (offset < 0 || available < 0) {
    ThrowArtifactError(file.path(), Cat("truncated: no safetensors header fits at byte ", offset));
  }
  std::uint64_t length = 0;
  file.OpenCursor()->Read(offset, std::as_writable_bytes(std::span(&length, 1)));
  RequireWithinLimit(file.path(), "the header's size in bytes", length, options, kMaxHeaderBytes);
  if (std::cmp_greater(length, available)) {
    ThrowArtifactError(file.path(),
                       Cat("truncated inside its header, which is ", length - available,
                           " bytes short of ", length, "; every tensor is lost"));
  }
  return static_cast<std::int64_t>(length);
}

// `extents` are sorted, and cover the data.
void RequireOnBoundary(const File& file, const SafetensorsEntry& empty, std::int64_t position,
                       const std::vector<Extent>& extents) {
  const auto next = std::partition_point(extents.begin(), extents.end(), [&](const Extent& extent) {
    return extent.begin < position;
  });
  if (position == (next == extents.end() ? file.size() : next->begin)) return;
  ThrowArtifactError(file.path(), Cat("the empty tensor ", Quoted(empty.name), " is at offset ",
                                      empty.begin, ", where no other starts or ends"));
}

// Bytes of no tensor may mean that the others have moved. The reference reader refuses them too.
void RequireExactCoverage(const File& file, const std::vector<SafetensorsEntry>& entries,
                          std::int64_t data_start) {
  std::vector<Extent> extents;
  extents.reserve(entries.size());
  for (const SafetensorsEntry& entry : entries) {
    extents.push_back({entry.name, data_start + entry.begin, data_start + entry.end});
  }
  SortAndCheckExtents(file, extents);

  std::int64_t covered = data_start;
  for (const Extent& extent : extents) {
    if (extent.begin != covered) {
      ThrowArtifactError(file.path(),
                         Cat("a gap: bytes ", covered, " to ", extent.begin, ", before ",
                             Quoted(extent.tensor), ", belong to no tensor"));
    }
    covered = extent.end;
  }
  if (covered != file.size()) {
    ThrowArtifactError(file.path(), Cat("trailing bytes: the tensors end at byte ", covered,
                                        ", and the file has ", file.size() - covered, " more"));
  }
  for (const SafetensorsEntry& entry : entries) {
    if (entry.begin == entry.end) RequireOnBoundary(file, entry, data_start + entry.begin, extents);
  }
}

DType SafetensorsDType(std::string_view name) {
  const DType dtype = FindDType(name).value_or(DType::kUnknown);
  return Info(dtype).kind == DTypeKind::kQuantised ? DType::kUnknown : dtype;
}

// `form` is null unless an entry of the same type has passed already.
void RequireConsistentSize(const FilePtr& file, const SafetensorsEntry& entry,
                           const SafetensorsType& type, std::shared_ptr<const PlainForm>& form) {
  const auto refuse = [&](std::string_view problem) {
    ThrowArtifactError(file->path(),
                       Cat("tensor ", Quoted(entry.name), " is ", NameText(type.dtype),
                           ShapeText(type.shape), ", which ", problem));
  };
  if (!form) {
    if (!ElementCount(type.shape)) refuse("is absurdly large");
    const DType dtype = SafetensorsDType(type.dtype);
    const std::optional<std::int64_t> bytes =
        dtype == DType::kUnknown ? 0 : StorageBytes(dtype, type.shape);
    if (!bytes) refuse("does not fill whole bytes");
    form = std::make_shared<const PlainForm>(PlainForm{file, dtype, type.shape, bytes.value_or(0)});
  }
  if (form->dtype != DType::kUnknown && form->bytes != entry.end - entry.begin) {
    refuse(
        Cat("takes ", form->bytes, " bytes, but its data_offsets span ", entry.end - entry.begin));
  }
}

// What the reference reader refuses in a file that can be read all the same.
std::vector<std::string> FindSafetensorsFlaws(const File& file, const SafetensorsHeader& header,
                                              std::int64_t length, const Forms& forms) {
  constexpr std::int64_t kDeepestNesting = 127;
  std::vector<std::string> flaws;
  const auto note = [&](std::string_view fault) {
    flaws.push_back(Cat(PathText(file.path().filename()), " has ", fault));
  };
  if (length > kLongestSafetensorsHeader) {
    note(Cat("a header of ", Count(length, "byte"), ", and safetensors refuses one over 100 MB"));
  }
  if (header.depth > kDeepestNesting) {
    note(Cat("a header nested ", header.depth, " deep, and safetensors refuses over ",
             kDeepestNesting));
  }
  std::map<std::string_view, std::vector<std::string>> by_foreign_dtype;
  for (const SafetensorsEntry& entry : header.entries) {
    const DType dtype = forms[entry.type]->dtype;
    if (dtype == DType::kUnknown || dtype == DType::kC32 || dtype == DType::kC128) {
      by_foreign_dtype[header.types[entry.type].dtype].push_back(entry.name);
    }
  }
  for (const auto& [dtype, names] : by_foreign_dtype) {
    note(Cat(Count(std::ssize(names), "tensor"), " of the dtype ", Quoted(dtype),
             ", which safetensors does not have: ", NamesText(names)));
  }
  return flaws;
}

StoredTensor LocateSafetensor(SafetensorsEntry& entry, const SafetensorsType& type,
                              PlainTensor plain) {
  if (plain.form->dtype != DType::kUnknown) return {std::move(entry.name), std::move(plain)};
  TensorData data = plain.data();
  data.bytes = nullptr;
  data.unsupported = Cat(PathText(plain.form->file->path()), ": tensor ", Quoted(entry.name),
                         " has the unsupported dtype ", Quoted(type.dtype));
  return {std::move(entry.name), std::move(data)};
}

}  // namespace

// There is no magic, and the length can spell another format's. What sets it apart is that the
// length's upper half is zero, and that JSON follows, perhaps after much padding.
bool StartsAsSafetensors(std::string_view head) {
  if (head.size() <= 8 || head.substr(4, 4) != std::string_view("\0\0\0\0", 4)) return false;
  return StartsAsJsonObject(Cat(head.substr(8), '{'));
}

bool ResemblesSafetensors(std::string_view head) {
  return head.size() > 8 && head.substr(8).starts_with("{\"") && !LooksLikeText(head.substr(0, 8));
}

Index ReadSafetensorsAt(const FilePtr& file, std::int64_t offset, const OpenOptions& options) {
  const std::int64_t length = ReadSafetensorsHeaderLength(*file, offset, options);
  const std::int64_t data_start = offset + kSafetensorsLengthBytes + length;
  SafetensorsHeader header =
      ParseSafetensorsHeader(ReadString(*file, data_start - length, length), file->path(), options);
  std::vector<SafetensorsEntry>& entries = header.entries;
  const auto by_position = [](const auto& a, const auto& b) { return a.begin < b.begin; };
  if (!std::is_sorted(entries.begin(), entries.end(), by_position)) {
    std::stable_sort(entries.begin(), entries.end(), by_position);
  }
  Forms forms(header.types.size());
  for (const SafetensorsEntry& entry : entries) {
    RequireConsistentSize(file, entry, header.types[entry.type], forms[entry.type]);
  }
  RequireExactCoverage(*file, entries, data_start);

  Index index;
  index.artifact.path = file->path();
  index.artifact.format = kSafetensorsFormat;
  index.artifact.files = {file};
  index.artifact.flaws = FindSafetensorsFlaws(*file, header, length, forms);
  index.artifact.metadata = [pairs = std::move(header.metadata)] { return nlohmann::json(pairs); };
  index.tensors.reserve(entries.size());
  for (SafetensorsEntry& entry : entries) {
    index.tensors.push_back(LocateSafetensor(entry, header.types[entry.type],
                                             {forms[entry.type], data_start + entry.begin}));
  }
  return index;
}

Index ReadSafetensors(const FilePtr& file, const OpenOptions& options) {
  return ReadSafetensorsAt(file, 0, options);
}

}  // namespace ckptest::detail

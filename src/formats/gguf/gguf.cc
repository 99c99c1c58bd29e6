#include "formats/gguf/gguf.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "formats/extents.h"
#include "formats/gguf/byte_order.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

DType GgufDType(const GgufTensorInfo& info) {
  return DTypeOfGgmlId(info.type_id).value_or(DType::kUnknown);
}

// For a type that is unknown, the least that it can take.
std::int64_t GgufTensorBytes(const File& file, const GgufTensorInfo& info) {
  const std::optional<std::int64_t> elements = ElementCount(info.shape);
  if (!elements) {
    ThrowArtifactError(file.path(), Cat("tensor ", Quoted(info.name), " has the absurd shape ",
                                        ShapeText(info.shape)));
  }
  const DType dtype = GgufDType(info);
  if (dtype == DType::kUnknown) return std::min<std::int64_t>(*elements, 1);
  const std::optional<std::int64_t> bytes = StorageBytes(dtype, info.shape);
  if (!bytes) {
    ThrowArtifactError(file.path(),
                       Cat("tensor ", Quoted(info.name), " is ", TypeText(dtype, info.shape),
                           ", whose rows do not fill whole blocks of ", Info(dtype).block_values));
  }
  return *bytes;
}

// Returns where the file should end, padding included, if that can be known.
std::optional<std::int64_t> CheckGgufExtents(const File& file, const GgufHeader& header) {
  std::vector<Extent> extents;
  extents.reserve(header.tensors.size());
  for (const GgufTensorInfo& info : header.tensors) {
    const std::int64_t begin = header.data_start + info.offset;
    extents.push_back({info.name, begin, begin + GgufTensorBytes(file, info)});
  }
  SortAndCheckExtents(file, extents);

  const auto is_unknown = [](const auto& info) { return GgufDType(info) == DType::kUnknown; };
  if (std::any_of(header.tensors.begin(), header.tensors.end(), is_unknown)) return std::nullopt;
  return header.Padded(extents.empty() ? header.data_start : extents.back().end);
}

StoredTensor LocateGgufTensor(const FilePtr& file, const GgufHeader& header, GgufTensorInfo info) {
  // Only an empty tensor can start past the end of the file.
  const std::int64_t offset = std::min(header.data_start + info.offset, file->size());
  TensorData data{.dtype = GgufDType(info), .shape = info.shape};
  if (data.dtype != DType::kUnknown) {
    data.bytes = Subrange(file, offset, GgufTensorBytes(*file, info));
    if (header.big_endian) data.bytes = FromBigEndianGguf(data.dtype, std::move(data.bytes));
  }
  if (!data.bytes) {
    data.unsupported =
        Cat(PathText(file->path()), ": tensor ", Quoted(info.name), " has the unsupported type ",
            data.dtype == DType::kUnknown ? Cat("id ", info.type_id)
                                          : Cat("big-endian ", Name(data.dtype)));
  }
  Origin& origin = data.origin.emplace();
  origin.file = file;
  origin.offset = offset;
  return {std::move(info.name), std::move(data)};
}

}  // namespace

Index IndexGguf(const FilePtr& file, GgufHeader header, const OpenOptions& options) {
  Index index;
  index.artifact.path = file->path();
  index.artifact.format = kGgufFormat;
  index.artifact.files = {file};
  index.artifact.metadata = [file, options] { return ReadGgufMetadata(file, options); };

  const std::optional<std::int64_t> end = CheckGgufExtents(*file, header);
  if (end && file->size() > *end) {
    index.artifact.flaws.push_back(Cat(PathText(file->path().filename()), " has ",
                                       Count(file->size() - *end, "trailing byte"),
                                       " after its last tensor"));
  }
  index.tensors.reserve(header.tensors.size());
  for (GgufTensorInfo& info : header.tensors) {
    index.tensors.push_back(LocateGgufTensor(file, header, std::move(info)));
  }
  return index;
}

Index ReadGguf(const FilePtr& file, const OpenOptions& options) {
  return IndexGguf(file, ReadGgufHeader(file, options), options);
}

}  // namespace ckptest::detail

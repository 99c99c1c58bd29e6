#include "formats/gguf/gguf.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "formats/extents.h"
#include "formats/gguf/byte_order.h"
#include "formats/gguf/flaws.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

DType GgufDType(const GgufTensorInfo& info) {
  return DTypeOfGgmlId(info.type_id).value_or(DType::kUnknown);
}

// Nullopt if the type is unknown.
std::optional<std::int64_t> GgufTensorBytes(const File& file, const GgufTensorInfo& info) {
  if (!ElementCount(info.shape)) {
    ThrowArtifactError(file.path(), Cat("tensor ", Quoted(info.name), " has the absurd shape ",
                                        ShapeText(info.shape)));
  }
  const DType dtype = GgufDType(info);
  if (dtype == DType::kUnknown) return std::nullopt;
  const std::optional<std::int64_t> bytes = StorageBytes(dtype, info.shape);
  if (!bytes) {
    ThrowArtifactError(file.path(),
                       Cat("tensor ", Quoted(info.name), " is ", TypeText(dtype, info.shape),
                           ", whose rows do not fill whole blocks of ", Info(dtype).block_values));
  }
  return bytes;
}

// The bytes of each tensor. Throws ArtifactError if one is cut, or two overlap.
std::vector<std::optional<std::int64_t>> CheckedGgufSizes(const File& file,
                                                          const GgufHeader& header) {
  std::vector<std::optional<std::int64_t>> sizes;
  std::vector<Extent> extents;
  sizes.reserve(header.tensors.size());
  extents.reserve(header.tensors.size());
  for (const GgufTensorInfo& info : header.tensors) {
    const std::optional<std::int64_t> bytes = sizes.emplace_back(GgufTensorBytes(file, info));
    const std::int64_t begin = header.data_start + info.offset;
    // A tensor of an unknown type takes a byte at least, unless it is empty.
    const std::int64_t least = bytes ? *bytes : ElementCount(info.shape) == 0 ? 0 : 1;
    extents.push_back({info.name, begin, begin + least});
  }
  SortAndCheckExtents(file, extents);
  return sizes;
}

StoredTensor LocateGgufTensor(const FilePtr& file, const GgufHeader& header, GgufTensorInfo info,
                              std::optional<std::int64_t> size) {
  // Only an empty tensor can start past the end of the file.
  const std::int64_t offset = std::min(header.data_start + info.offset, file->size());
  TensorData data{.dtype = GgufDType(info), .shape = info.shape};
  if (size) {
    data.bytes = Subrange(file, offset, *size);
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

  const std::vector<std::optional<std::int64_t>> sizes = CheckedGgufSizes(*file, header);
  index.artifact.flaws = FindGgufFlaws(*file, header, sizes);
  index.tensors.reserve(sizes.size());
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    index.tensors.push_back(LocateGgufTensor(file, header, std::move(header.tensors[i]), sizes[i]));
  }
  return index;
}

Index ReadGguf(const FilePtr& file, const OpenOptions& options) {
  return IndexGguf(file, ReadGgufHeader(file, options), options);
}

}  // namespace ckptest::detail

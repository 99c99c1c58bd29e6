#include "formats/dcp/store.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "formats/dcp/copies.h"
#include "formats/expansion.h"
#include "formats/limits.h"
#include "formats/pytorch/rebuild.h"
#include "formats/pytorch/torch_save.h"
#include "io/distant_file.h"
#include "io/inflate.h"
#include "io/parallel.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::string DcpChunkText(const DcpEntry& entry, const DcpChunk& chunk) {
  if (!entry.is_tensor) return "entry " + Quoted(entry.name);
  return Cat("the chunk of ", Quoted(entry.name), " at ", ShapeText(chunk.corner));
}

std::string HeadOfBlob(const Region& blob) {
  return ReadString(*blob.bytes, 0, std::min<std::int64_t>(blob.size(), 32));
}

void RequireChunkAsListed(const Region& where, const DcpEntry& entry, const DcpChunk& chunk,
                          DType dtype, const Shape& logical_shape) {
  const Shape listed = LogicalShape(entry.type.dtype, chunk.shape);
  if (dtype == entry.type.dtype && logical_shape == listed) return;
  where.Fail(Cat("it is ", TypeText(dtype, logical_shape), ", but the metadata says ",
                 TypeText(entry.type.dtype, listed)));
}

StoredArray ChunkInImage(const DcpDataFile& file, const DcpEntry& entry, const DcpChunk& chunk) {
  const Region where = Region::Whole(file.file).Labelled(DcpChunkText(entry, chunk));
  const auto found = file.image.value().find(entry.name);
  if (found == file.image.value().end()) where.Fail("it is absent from the safetensors data");
  const TensorData& data = found->second;
  RequireChunkAsListed(where, entry, chunk, data.dtype, data.shape);
  return {.type = entry.type,
          .shape = chunk.shape,
          .storage = Region{file.file, data.bytes, data.origin.value().offset},
          .strides = RowMajorStrides(chunk.shape)};
}

TensorData UnsupportedDcpTensor(const DcpStore& store, const DcpEntry& entry,
                                std::string_view why) {
  return {.dtype = entry.type.dtype,
          .shape = LogicalShape(entry.type.dtype, entry.shape),
          .unsupported = Cat(PathText(store.directory), ": tensor ", Quoted(entry.name),
                             " is unsupported: it is ", why)};
}

// A blob is a small zip, with all but the values at its two ends.
void ForetellBlobHeaders(const DcpStore& store, const DcpEntry& entry, Forecast& forecast) {
  for (const DcpChunk& chunk : entry.chunks) {
    for (const DcpBlob& blob : chunk.copies) {
      const DcpDataFile& data = store.files[blob.file];
      const std::int64_t length = std::min<std::int64_t>(blob.length, 3 << 10);
      if (length == 0 || blob.zstd || (entry.is_tensor && data.image)) continue;
      data.file->Foretell(blob.offset, length, forecast);
      data.file->Foretell(blob.offset + blob.length - length, length, forecast);
    }
  }
}

TensorData AssembleChunksNow(const DcpStore& store, const DcpEntry& entry) {
  constexpr std::size_t kChunksPerThread = 32;
  std::vector<StoredArray> arrays(entry.chunks.size());
  const auto read = [&](std::size_t i, int) {
    arrays[i] = store.ReadChunk(entry, entry.chunks[i], entry.chunks[i].copies.front());
  };
  ParallelFor(arrays.size(), read, static_cast<int>(1 + arrays.size() / kChunksPerThread));
  std::vector<Tile> tiles;
  for (const DcpChunk& chunk : entry.chunks) {
    const StoredArray& array = arrays[tiles.size()];
    if (!array.unsupported.empty()) return UnsupportedDcpTensor(store, entry, array.unsupported);
    if (CrcsTellCopiesApart(store, entry, chunk)) {
      return UnsupportedDcpTensor(store, entry, "not the same on all the ranks that saved it");
    }
    if (entry.chunks.size() == 1) return TensorOf(array, array.storage, entry.name);
    tiles.push_back({chunk.corner, chunk.shape, LayoutOf(array)});
  }
  return {.dtype = entry.type.dtype,
          .shape = LogicalShape(entry.type.dtype, entry.shape),
          .bytes = tiles.empty() ? OwnedBytes(std::vector<std::byte>())
                                 : Assemble(entry.type.bytes, entry.shape, std::move(tiles))};
}

class DeferredDcpTensor final : public ByteSource {
 public:
  DeferredDcpTensor(std::shared_ptr<const DcpStore> store, const DcpEntry& entry)
      : store_(std::move(store)),
        entry_(entry),
        size_(ElementCount(entry.shape).value() * entry.type.bytes) {}

  std::int64_t size() const override { return size_; }
  std::unique_ptr<ByteCursor> OpenCursor() const override { return Assembled().OpenCursor(); }
  ReadPattern pattern() const override { return Assembled().pattern(); }
  void Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const override {
    Assembled().Foretell(offset, length, forecast);
  }

 private:
  const ByteSource& Assembled() const {
    const std::lock_guard lock(mutex_);
    if (!assembled_) {
      Forecast headers;
      ForetellBlobHeaders(*store_, entry_, headers);
      FetchIntoCache(headers);
      TensorData data = AssembleChunksNow(*store_, entry_);
      if (!data.bytes) throw ArtifactError(data.unsupported);
      assembled_ = std::move(data.bytes);
    }
    return *assembled_;
  }

  std::shared_ptr<const DcpStore> store_;
  const DcpEntry& entry_;
  std::int64_t size_;
  mutable std::mutex mutex_;
  mutable Bytes assembled_;
};

}  // namespace

void DcpStore::AddFile(FilePtr file, std::optional<Index> image) {
  bytes += file->size();
  DcpDataFile& added = files.emplace_back(DcpDataFile{std::move(file)});
  if (!image) return;
  auto& by_name = added.image.emplace();
  for (StoredTensor& tensor : image->tensors) by_name.emplace(tensor.name, tensor.data());
}

Region DcpStore::Open(const DcpEntry& entry, const DcpChunk& chunk, const DcpBlob& blob) const {
  Region stored = Region::Whole(files[blob.file].file).Slice(blob.offset, blob.length);
  stored.label = Cat(DcpChunkText(entry, chunk), " (from byte ", Count(blob.offset), ")");
  if (!blob.zstd) return stored;
  // A tensor's own size was judged with all the others, against the size of all the files.
  const std::int64_t values =
      SaturatingProduct(ElementCount(chunk.shape).value(), entry.type.bytes);
  const std::int64_t most =
      SaturatingSum(values, SaturatingProduct(blob.length, options.max_expansion));
  auto inflated = InflatedToEnd(Codec::kZstd, stored, most);
  if (!inflated) {
    ThrowOverLimit(stored, Cat("it expands to more than ", ByteSize(most)), kMaxExpansion);
  }
  return std::move(*inflated);
}

StoredArray DcpStore::ReadChunk(const DcpEntry& entry, const DcpChunk& chunk,
                                const DcpBlob& blob) const {
  if (files[blob.file].image) return ChunkInImage(files[blob.file], entry, chunk);
  ZipArchive zip(Open(entry, chunk, blob), options);
  const SavedObject saved = LoadZipped(zip, options);
  if (!IsSavedTensor(saved.pickle.root)) zip.region().Fail("it holds no tensor");
  StoredArray array = RebuildTensor(saved, saved.pickle.root, entry.name, options).array;
  if (array.unsupported.empty()) {
    RequireChunkAsListed(zip.region(), entry, chunk, array.type.dtype,
                         LogicalShape(array.type.dtype, array.shape));
  }
  return array;
}

std::optional<SavedObject> DcpStore::ReadObject(const DcpEntry& entry) const {
  if (!entry.unsupported.empty()) return std::nullopt;
  const Region blob = Open(entry, entry.chunks.front(), entry.chunks.front().copies.front());
  const std::string head = HeadOfBlob(blob);
  if (IsLegacyTorch(head)) return LoadLegacy(blob, options);
  if (head == std::string(32, '\0')) blob.Fail("it is zeros: the save did not finish");
  if (!head.starts_with(kZipMagic)) return std::nullopt;
  ZipArchive zip(blob, options);
  return LoadZipped(zip, options);
}

void DcpStore::ForEachEntryAndItsHeaders(const std::function<void(const DcpEntry&)>& visit) const {
  constexpr std::size_t kRangesAtOnce = 256;
  for (auto next = entries.begin(), fetched = next; next != entries.end(); ++next) {
    if (next == fetched) {
      Forecast headers;
      while (fetched != entries.end() && headers.size() < kRangesAtOnce) {
        ForetellBlobHeaders(*this, *fetched++, headers);
      }
      FetchIntoCache(headers);
    }
    visit(*next);
  }
}

std::vector<StoredChecksum> DcpStore::Checksums() const {
  std::vector<StoredChecksum> all;
  ForEachEntryAndItsHeaders([&](const DcpEntry& entry) {
    for (const DcpChunk& chunk : entry.chunks) {
      for (const DcpBlob& copy : chunk.copies) {
        if (!entry.unsupported.empty() || (entry.is_tensor && files[copy.file].image)) continue;
        const Region blob = Open(entry, chunk, copy);
        if (!entry.is_tensor && !HeadOfBlob(blob).starts_with(kZipMagic)) continue;
        for (StoredChecksum& checksum : ZipArchive(blob, options).Checksums({})) {
          checksum.member += Cat(" from byte ", copy.offset);
          checksum.tensors = {entry.name};
          all.push_back(std::move(checksum));
        }
      }
    }
  });
  return all;
}

TensorData AssembleDcpTensor(const std::shared_ptr<const DcpStore>& store, const DcpEntry& entry,
                             bool defer) {
  if (!entry.unsupported.empty()) return UnsupportedDcpTensor(*store, entry, entry.unsupported);
  if (!defer) return AssembleChunksNow(*store, entry);
  return {.dtype = entry.type.dtype,
          .shape = LogicalShape(entry.type.dtype, entry.shape),
          .bytes = std::make_shared<DeferredDcpTensor>(store, entry)};
}

}  // namespace ckptest::detail

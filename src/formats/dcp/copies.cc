#include "formats/dcp/copies.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "formats/zip/zip_archive.h"
#include "io/parallel.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kCopyPieceBytes = 1 << 20;

// Nullopt in a safetensors image, and for a CRC of 0, which is how PyTorch says that it made none.
std::optional<std::uint32_t> StorageCrc(const DcpStore& store, const DcpEntry& entry,
                                        const DcpChunk& chunk, const DcpBlob& copy) {
  if (store.files[copy.file].image) return std::nullopt;
  const ZipArchive zip(store.Open(entry, chunk, copy), store.options);
  for (const ZipMember& member : zip.members()) {
    if (member.name.ends_with("/data/0") && member.crc32 != 0) return member.crc32;
  }
  return std::nullopt;
}

// The sources have one size.
std::optional<std::int64_t> FirstUnlikeByte(const ByteSource& left, const ByteSource& right) {
  std::vector<std::byte> ours(std::min(kCopyPieceBytes, left.size())), theirs(ours.size());
  const auto left_cursor = left.OpenCursor(), right_cursor = right.OpenCursor();
  for (std::int64_t at = 0; at < left.size(); at += kCopyPieceBytes) {
    ours.resize(std::min(kCopyPieceBytes, left.size() - at));
    theirs.resize(ours.size());
    left_cursor->Read(at, ours);
    right_cursor->Read(at, theirs);
    if (std::memcmp(ours.data(), theirs.data(), ours.size()) == 0) continue;
    return at + (std::mismatch(ours.begin(), ours.end(), theirs.begin()).first - ours.begin());
  }
  return std::nullopt;
}

// Empty if all the copies are alike.
std::string UnlikeCopiesText(const DcpStore& store, const DcpEntry& entry, const DcpChunk& chunk) {
  const DcpBlob& first = chunk.copies.front();
  const StoredArray ours = store.ReadChunk(entry, chunk, first);
  const std::optional<std::uint32_t> crc = StorageCrc(store, entry, chunk, first);
  const auto file_of = [&](const DcpBlob& copy) {
    return PathText(store.files[copy.file].file->path().filename());
  };
  for (const DcpBlob& copy : std::span(chunk.copies).subspan(1)) {
    const StoredArray theirs = store.ReadChunk(entry, chunk, copy);
    if (crc && StorageCrc(store, entry, chunk, copy) && theirs.strides == ours.strides) continue;
    const Bytes left = TensorOf(ours, ours.storage, entry.name).bytes;
    const Bytes right = TensorOf(theirs, theirs.storage, entry.name).bytes;
    if (!left && !right) continue;
    const std::optional<std::int64_t> byte = left && right ? FirstUnlikeByte(*left, *right) : 0;
    if (!byte) continue;
    Shape element = chunk.corner;
    std::int64_t rest = *byte / entry.type.bytes;
    for (std::size_t axis = element.size(); axis-- > 0; rest /= chunk.shape[axis]) {
      element[axis] += rest % chunk.shape[axis];
    }
    return Cat("the ranks' copies of ", NameText(entry.name), " differ: ", file_of(copy),
               " is unlike ", file_of(first), ", first at element ", ShapeText(element));
  }
  return "";
}

}  // namespace

bool CrcsTellCopiesApart(const DcpStore& store, const DcpEntry& entry, const DcpChunk& chunk) {
  if (chunk.copies.size() == 1) return false;
  std::optional<std::uint32_t> first;
  return std::any_of(chunk.copies.begin(), chunk.copies.end(), [&](const DcpBlob& copy) {
    const std::optional<std::uint32_t> crc = StorageCrc(store, entry, chunk, copy);
    if (!first) first = crc;
    return crc && crc != first;
  });
}

std::vector<std::string> FindUnlikeCopies(const DcpStore& store) {
  std::vector<std::string> lines(store.entries.size());
  ParallelFor(lines.size(), [&](std::size_t i, int) {
    const DcpEntry& entry = store.entries[i];
    if (!entry.is_tensor || !entry.unsupported.empty()) return;
    for (const DcpChunk& chunk : entry.chunks) {
      if (chunk.copies.size() > 1 && lines[i].empty()) {
        lines[i] = UnlikeCopiesText(store, entry, chunk);
      }
    }
  });
  std::erase(lines, "");
  return lines;
}

}  // namespace ckptest::detail

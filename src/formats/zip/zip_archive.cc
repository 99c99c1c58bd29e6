#include "formats/zip/zip_archive.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "formats/expansion.h"
#include "formats/limits.h"
#include "io/distant_file.h"
#include "io/inflate.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kZipLocalHeaderBytes = 30;
constexpr std::int64_t kZipEntryBytes = 46;
constexpr std::int64_t kZipEndBytes = 22;
constexpr std::int64_t kZip64EndBytes = 56;
constexpr std::int64_t kZip64LocatorBytes = 20;
constexpr std::int64_t kZipMaxCommentBytes = 0xffff;
constexpr std::int64_t kZipOverflowed = 0xffffffff;
constexpr std::int64_t kZipMembersBesideTensors = 0xffff;
constexpr std::uint16_t kZipStored = 0, kZipDeflated = 8, kZipZstd = 93;

// An absurd 64-bit value comes out negative, and fails the range checks.
std::int64_t ZipField(std::string_view record, std::size_t offset, std::size_t bytes) {
  return static_cast<std::int64_t>(LittleEndianValue(record.substr(offset, bytes)));
}

std::string ZipMemberText(const ZipMember& member) { return "zip member " + Quoted(member.name); }

std::optional<std::int64_t> FindZipEnd(RegionReader& reader, std::int64_t tail_bytes) {
  const std::int64_t begin = std::max<std::int64_t>(reader.region().size() - tail_bytes, 0);
  const std::string_view tail = reader.View(begin, reader.region().size() - begin);
  for (std::int64_t at = std::ssize(tail) - kZipEndBytes; at >= 0; --at) {
    if (tail.substr(at).starts_with("PK\x05\x06") &&
        at + kZipEndBytes + ZipField(tail, at + 20, 2) <= std::ssize(tail)) {
      return begin + at;
    }
  }
  return std::nullopt;
}

struct ZipDirectoryPlace {
  std::int64_t entries;
  std::int64_t size;
  std::int64_t offset;
  std::int64_t end;  // Where the end records begin.
};

ZipDirectoryPlace LocateZipDirectory(RegionReader& reader) {
  const Region& zip = reader.region();
  auto end = FindZipEnd(reader, 1024);
  if (!end) end = FindZipEnd(reader, kZipEndBytes + kZipMaxCommentBytes);
  if (!end) {
    zip.Fail(Cat("truncated: the zip stops after ", Count(zip.size(), "byte"),
                 ", without the directory that ends one; the save or the copy did not finish"));
  }
  const std::int64_t locator = *end - kZip64LocatorBytes;
  if (locator < 0 || reader.View(locator, 4) != "PK\x06\x07") {
    const std::string_view record = reader.View(*end, kZipEndBytes);
    return {ZipField(record, 10, 2), ZipField(record, 12, 4), ZipField(record, 16, 4), *end};
  }
  const std::int64_t end64 = ZipField(reader.View(locator + 8, 8), 0, 8);
  if (!zip.Holds(end64, kZip64EndBytes) || reader.View(end64, 4) != "PK\x06\x06") {
    zip.Fail("the zip64 end record is not where it should be: bytes were lost or added before it");
  }
  const std::string_view record = reader.View(end64, kZip64EndBytes);
  // Otherwise the first of several archives in a row could pass for the whole.
  if (ZipField(record, 4, 8) != locator - end64 - 12) {
    zip.Fail("the zip64 end record is damaged, or several zips are joined here");
  }
  return {ZipField(record, 32, 8), ZipField(record, 40, 8), ZipField(record, 48, 8), end64};
}

// The zip64 field holds just the values that overflowed, in this order.
void ApplyZip64Field(std::string_view extra, ZipMember& member) {
  while (extra.size() >= 4) {
    std::string_view values = extra.substr(4, ZipField(extra, 2, 2));
    if (ZipField(extra, 0, 2) != 1) {
      extra.remove_prefix(4 + values.size());
      continue;
    }
    for (std::int64_t* field : {&member.size, &member.compressed_size, &member.header_offset}) {
      if (*field != kZipOverflowed || values.size() < 8) continue;
      *field = ZipField(values, 0, 8);
      values.remove_prefix(8);
    }
    return;
  }
}

std::optional<ZipMember> TakeZipEntry(std::string_view& directory) {
  if (std::ssize(directory) < kZipEntryBytes || !directory.starts_with("PK\x01\x02")) return {};
  const std::int64_t name_bytes = ZipField(directory, 28, 2);
  const std::int64_t extra_bytes = ZipField(directory, 30, 2);
  const std::int64_t bytes = kZipEntryBytes + name_bytes + extra_bytes + ZipField(directory, 32, 2);
  if (bytes > std::ssize(directory)) return {};
  ZipMember member = {.name = directory.substr(kZipEntryBytes, name_bytes),
                      .size = ZipField(directory, 24, 4),
                      .compressed_size = ZipField(directory, 20, 4),
                      .header_offset = ZipField(directory, 42, 4),
                      .next_offset = 0,
                      .crc32 = static_cast<std::uint32_t>(ZipField(directory, 16, 4)),
                      .method = static_cast<std::uint16_t>(ZipField(directory, 10, 2)),
                      .encrypted = (ZipField(directory, 8, 2) & 1) != 0};
  ApplyZip64Field(directory.substr(kZipEntryBytes + name_bytes, extra_bytes), member);
  directory.remove_prefix(bytes);
  if (member.size < 0 || member.compressed_size < 0 || member.header_offset < 0) return {};
  return member;
}

}  // namespace

ZipArchive::ZipArchive(Region region, const OpenOptions& options)
    : reader_(std::move(region)), options_(options) {
  ReadDirectory();
}

void ZipArchive::ReadDirectory() {
  const ZipDirectoryPlace place = LocateZipDirectory(reader_);
  if (!region().Holds(place.offset, place.size) || place.offset + place.size != place.end) {
    region().Fail(
        "the zip directory is not where it should be: bytes were lost or added before it");
  }
  const Path& path = region().file->path();
  RequireWithinLimit(path, "the size of the zip directory", place.size, options_, kMaxHeaderBytes);
  if (place.entries < 0 || place.entries > place.size / kZipEntryBytes) {
    region().Fail("the zip directory is damaged: it counts more members than it has room for");
  }
  if (place.entries - kZipMembersBesideTensors > options_.max_tensors) {
    RequireWithinLimit(path, "the count of zip members", place.entries, options_, kMaxTensors);
  }
  directory_ = place.size <= 1024 ? std::string(reader_.View(place.offset, place.size))
                                  : ReadString(*region().bytes, place.offset, place.size);
  members_.reserve(place.entries);
  for (std::string_view rest = directory_; !rest.empty();) {
    const auto member = TakeZipEntry(rest);
    if (!member) region().Fail(Cat("the zip directory is damaged at entry ", members_.size()));
    members_.push_back(*member);
  }
  if (std::ssize(members_) != place.entries) {
    region().Fail(Cat("the zip directory is damaged: it counts ", Count(place.entries, "member"),
                      " and lists ", Count(std::ssize(members_))));
  }
  IndexMembers(place.offset);
}

void ZipArchive::IndexMembers(std::int64_t directory_offset) {
  std::sort(members_.begin(), members_.end(), [](const ZipMember& left, const ZipMember& right) {
    return left.header_offset < right.header_offset;
  });
  std::int64_t inflated_bytes = 0;
  for (std::size_t i = 0; i < members_.size(); ++i) {
    ZipMember& member = members_[i];
    member.next_offset = i + 1 < members_.size() ? members_[i + 1].header_offset : directory_offset;
    if (member.compressed_size >= member.next_offset - member.header_offset) {
      region().Fail(Cat(ZipMemberText(member), " overlaps what follows it"));
    }
    inflated_bytes = SaturatingSum(inflated_bytes, member.size);
    by_name_.push_back(&member);
  }
  RequireBoundedExpansion(region().file->path(), "inflating the zip", inflated_bytes,
                          region().size(), options_);
  std::sort(by_name_.begin(), by_name_.end(),
            [](const ZipMember* left, const ZipMember* right) { return left->name < right->name; });
  const auto twice = std::adjacent_find(
      by_name_.begin(), by_name_.end(),
      [](const ZipMember* left, const ZipMember* right) { return left->name == right->name; });
  if (twice != by_name_.end()) region().Fail("duplicate " + ZipMemberText(**twice));
}

const ZipMember* ZipArchive::Find(std::string_view name) const {
  const auto found =
      std::partition_point(by_name_.begin(), by_name_.end(),
                           [name](const ZipMember* member) { return member->name < name; });
  return found != by_name_.end() && (*found)->name == name ? *found : nullptr;
}

// They are spread over the whole file, and a distant one would take a request for each in turn.
void ZipArchive::FetchLocalHeaders() {
  if (std::exchange(has_fetched_headers_, true) || !DistantFile::AnyWasOpened()) return;
  if (region().bytes->pattern().sequential) return;
  constexpr std::int64_t kBytesReadOfHeader = 1024;
  Forecast forecast;
  for (const ZipMember& member : members_) {
    const std::int64_t length =
        std::min(kBytesReadOfHeader, region().size() - member.header_offset);
    region().bytes->Foretell(member.header_offset, length, forecast);
  }
  FetchIntoCache(forecast);
}

// Only the local header knows how much padding precedes the data.
std::int64_t ZipArchive::DataOffset(const ZipMember& member) {
  FetchLocalHeaders();
  const std::int64_t header_bytes = kZipLocalHeaderBytes + std::ssize(member.name);
  const std::string_view header = reader_.View(member.header_offset, header_bytes);
  if (!header.starts_with(kZipMagic) || ZipField(header, 26, 2) != std::ssize(member.name) ||
      header.substr(kZipLocalHeaderBytes) != member.name) {
    region().Fail(Cat("the header of ", ZipMemberText(member), " at offset ",
                      Count(member.header_offset), " is damaged"));
  }
  const std::int64_t offset = member.header_offset + header_bytes + ZipField(header, 28, 2);
  if (member.compressed_size > member.next_offset - offset) {
    region().Fail(Cat(ZipMemberText(member), " overlaps what follows it"));
  }
  if (member.encrypted) region().Fail(Cat(ZipMemberText(member), " is encrypted (unsupported)"));
  if (member.method == kZipStored && member.size != member.compressed_size) {
    region().Fail(Cat(ZipMemberText(member), " is not compressed, yet has two different sizes"));
  }
  return offset;
}

Region ZipArchive::Open(const ZipMember& member) {
  Region stored = region().Slice(DataOffset(member), member.compressed_size);
  if (member.method == kZipStored) return stored;
  if (member.method != kZipDeflated && member.method != kZipZstd) {
    region().Fail(Cat(ZipMemberText(member), " has the unsupported compression method ",
                      member.method, "; zip it again with deflate"));
  }
  const Codec codec = member.method == kZipDeflated ? Codec::kDeflate : Codec::kZstd;
  return region().DecodedAs(
      Inflated(codec, stored.Labelled(ZipMemberText(member)), member.size).bytes);
}

std::string ZipArchive::Read(const ZipMember& member) {
  if (member.size > options_.max_header_bytes) {
    RequireWithinLimit(region().file->path(), "the size of " + ZipMemberText(member), member.size,
                       options_, kMaxHeaderBytes);
  }
  if (member.method != kZipStored) return ReadString(*Open(member).bytes, 0, member.size);
  return std::string(reader_.View(DataOffset(member), member.size));
}

std::vector<StoredChecksum> ZipArchive::Checksums(const TensorsByMember& tensors) {
  std::vector<StoredChecksum> checksums;
  for (const ZipMember& member : members_) {
    if (member.crc32 == 0) continue;
    std::string name(member.name);
    const auto held = tensors.find(name);
    checksums.push_back({region().file, std::move(name),
                         held == tensors.end() ? std::vector<std::string>() : held->second,
                         Open(member).bytes, member.crc32});
  }
  return checksums;
}

}  // namespace ckptest::detail

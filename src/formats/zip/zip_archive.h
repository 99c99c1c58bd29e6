// The index of a zip, which may itself lie inside another file:
//
//   ZipArchive zip(Region::Whole(file), options);
//   if (const ZipMember* member = zip.Find("model/data.pkl")) Parse(zip.Open(*member));
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "ckptest/checkpoint.h"
#include "io/region.h"
#include "tensor/origin.h"

namespace ckptest::detail {

inline constexpr std::string_view kZipMagic = "PK\x03\x04";

struct ZipMember {
  std::string_view name;  // Lives as long as the archive.
  std::int64_t size;
  std::int64_t compressed_size;
  std::int64_t header_offset;
  std::int64_t next_offset;  // Where whatever follows it begins.
  std::uint32_t crc32;
  std::uint16_t method;
  bool encrypted;
};

// The names of the tensors that each member holds.
using TensorsByMember = std::unordered_map<std::string, std::vector<std::string>>;

// Everything throws ArtifactError for an archive that is cut, inconsistent or over a limit.
class ZipArchive {
 public:
  ZipArchive(Region region, const OpenOptions& options);
  ZipArchive(const ZipArchive&) = delete;
  ZipArchive& operator=(const ZipArchive&) = delete;

  const Region& region() const { return reader_.region(); }
  std::span<const ZipMember> members() const { return members_; }  // As they lie in the file.
  const ZipMember* Find(std::string_view name) const;

  // The member's content, inflated if need be. It may outlive the archive.
  Region Open(const ZipMember& member);
  // The same in memory, within options.max_header_bytes.
  std::string Read(const ZipMember& member);

  // One for each member with a CRC other than 0, which is how PyTorch says that it made none.
  std::vector<StoredChecksum> Checksums(const TensorsByMember& tensors);

 private:
  void ReadDirectory();
  void IndexMembers(std::int64_t directory_offset);
  void FetchLocalHeaders();
  std::int64_t DataOffset(const ZipMember& member);

  RegionReader reader_;
  OpenOptions options_;
  std::string directory_;
  std::vector<ZipMember> members_;
  std::vector<const ZipMember*> by_name_;
  bool has_fetched_headers_ = false;
};

}  // namespace ckptest::detail

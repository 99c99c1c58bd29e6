#include "formats/dcp/directory.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <tuple>
#include <utility>

#include "dtypes/dtype_table.h"
#include "formats/dcp/dcp.h"
#include "formats/safetensors/safetensors.h"
#include "formats/shards/shards.h"
#include "io/store.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::string_view kDcpMetadata = ".metadata";
constexpr std::string_view kDcpData = ".distcp";

// Of "__3_0.distcp" or "__3.metadata".
std::optional<std::int64_t> DcpRankOf(std::string_view name) {
  std::uint32_t rank = 0;
  const bool ours =
      name.starts_with("__") && (name.ends_with(kDcpData) || name.ends_with(kDcpMetadata));
  if (!ours ||
      std::from_chars(name.data() + 2, name.data() + name.size(), rank).ec != std::errc()) {
    return std::nullopt;
  }
  return rank;
}

// One for the whole, or one for each rank if they saved without collectives.
std::vector<std::string> DcpMetadataNames(const Path& directory,
                                          const std::vector<std::string>& names) {
  if (std::count(names.begin(), names.end(), kDcpMetadata) > 0) return {std::string(kDcpMetadata)};
  std::set<std::int64_t> finished;
  std::int64_t ranks = 0;
  for (const std::string& name : names) {
    const auto rank = DcpRankOf(name);
    if (rank) ranks = std::max(ranks, *rank + 1);
    if (rank && name.ends_with(kDcpMetadata)) finished.insert(*rank);
  }
  if (finished.empty()) {
    ThrowArtifactError(
        directory,
        "an unfinished distributed checkpoint: .metadata, which is written last, is absent");
  }
  std::vector<std::string> present, absent;
  // A stray file with a huge number must not make this long.
  for (std::int64_t rank = 0; rank < std::min<std::int64_t>(ranks, std::ssize(names) + 100'000);
       ++rank) {
    (finished.contains(rank) ? present : absent).push_back(Cat("__", rank, kDcpMetadata));
  }
  if (!absent.empty()) {
    ThrowArtifactError(directory, Cat("an unfinished distributed checkpoint: each rank writes its "
                                      "metadata last, and it lacks ",
                                      NamesText(absent, 20)));
  }
  return present;
}

struct DcpExtent {
  const DcpEntry* entry;
  const DcpBlob* blob;
};

// For each file, in the order in which they lie in it.
std::vector<std::vector<DcpExtent>> DcpExtentsByFile(const DcpMetadata& metadata) {
  std::vector<std::vector<DcpExtent>> by_file(metadata.files.size());
  for (const DcpEntry& entry : metadata.entries) {
    for (const DcpChunk& chunk : entry.chunks) {
      for (const DcpBlob& blob : chunk.copies) by_file[blob.file].push_back({&entry, &blob});
    }
  }
  for (std::vector<DcpExtent>& extents : by_file) {
    std::stable_sort(extents.begin(), extents.end(), [](DcpExtent left, DcpExtent right) {
      return left.blob->offset < right.blob->offset;
    });
  }
  return by_file;
}

void RequireWholeDcpFile(const File& file, std::int64_t expected_size,
                         const std::vector<DcpExtent>& extents) {
  if (file.size() >= expected_size) return;
  std::string cause = Cat("truncated: it lacks ", Count(expected_size - file.size()), " of its ",
                          Count(expected_size, "byte"));
  const auto cut = std::find_if(extents.begin(), extents.end(), [&](DcpExtent extent) {
    return extent.blob->length > file.size() - extent.blob->offset;
  });
  if (cut != extents.end()) cause += Cat(", from within ", Quoted(cut->entry->name), " on");
  ThrowArtifactError(file.path(), cause);
}

// With SerializationFormat.SAFETENSORS, every tensor's offset is that of one image.
std::optional<std::int64_t> SafetensorsImageOffset(const File& file,
                                                   const std::vector<DcpExtent>& extents) {
  if (extents.empty() || !extents.back().entry->is_tensor || extents.back().blob->zstd) return {};
  const std::int64_t offset = extents.back().blob->offset;
  const std::string head =
      ReadString(file, offset, std::min<std::int64_t>(file.size() - offset, 10));
  return head.size() == 10 && head.ends_with("{\"") ? std::optional(offset) : std::nullopt;
}

void RequireDistinctExtents(const File& file, const std::vector<DcpExtent>& extents,
                            bool has_image) {
  for (std::size_t i = 1; i < extents.size(); ++i) {
    const DcpExtent before = extents[i - 1], after = extents[i];
    if (has_image && before.entry->is_tensor && after.entry->is_tensor &&
        before.entry != after.entry)
      continue;
    if (before.blob->length > after.blob->offset - before.blob->offset) {
      ThrowArtifactError(file.path(), Cat("pieces of ", Quoted(before.entry->name), " and ",
                                          Quoted(after.entry->name), " overlap at byte ",
                                          Count(after.blob->offset)));
    }
  }
}

// With SerializationFormat.SAFETENSORS, even a file with no values to hold ends in an image.
bool HoldsNothingFrom(const FilePtr& file, std::int64_t offset, const OpenOptions& options) {
  if (file->size() == offset) return true;
  try {
    const std::vector<StoredTensor> tensors = ReadSafetensorsAt(file, offset, options).tensors;
    return std::all_of(tensors.begin(), tensors.end(), [](const StoredTensor& tensor) {
      return ElementCount(tensor.shape()) == 0;
    });
  } catch (const IoError&) {
    throw;
  } catch (const ArtifactError&) {
    return false;
  }
}

void NoteDcpLeftovers(const DcpStore& store, const std::vector<DcpFile>& listed,
                      const std::vector<std::string>& names, Artifact& artifact) {
  std::set<std::string_view> used;
  for (std::size_t i = 0; i < listed.size(); ++i) {
    used.insert(listed[i].name);
    const DcpDataFile& data = store.files[i];
    if (data.image || HoldsNothingFrom(data.file, listed[i].expected_size, store.options)) continue;
    const std::int64_t surplus = data.file->size() - listed[i].expected_size;
    artifact.flaws.push_back(Cat(NameText(listed[i].name), " has ", Count(surplus, "byte"),
                                 " more than the metadata accounts for"));
  }
  std::vector<std::string> stray;
  for (const std::string& name : names) {
    const Path path = store.directory / name;
    const bool unused_data =
        name.ends_with(kDcpData) && !used.contains(name) &&
        (!IsFile(path) || !HoldsNothingFrom(File::Open(path), 0, store.options));
    if (unused_data || name.ends_with(".metadata.tmp")) {
      stray.push_back(name);
    } else if (name.ends_with(kDcpData) && !used.contains(name)) {
      artifact.side_files.push_back(File::Open(path));  // Of a rank that had nothing to save.
    }
  }
  if (!stray.empty()) artifact.flaws.push_back("stray files of another save: " + NamesText(stray));
}

}  // namespace

bool IsDcpDirectory(const std::vector<std::string>& file_names) {
  return std::any_of(file_names.begin(), file_names.end(), [](std::string_view name) {
    return name == kDcpMetadata || DcpRankOf(name) || IsDcpSafetensorsName(name);
  });
}

DcpStore OpenDcpStore(const Path& directory, const OpenOptions& options, Artifact& artifact) {
  // Where a folder cannot be listed, the one .metadata names all the other files.
  const bool goes_by_metadata = !StoreOf(directory).CanList() && IsFile(directory / kDcpMetadata);
  const std::vector<std::string> names =
      goes_by_metadata ? std::vector{std::string(kDcpMetadata)} : ListFileNames(directory);
  artifact.format = kDcpFormat;
  if (std::any_of(names.begin(), names.end(), IsDcpSafetensorsName)) {
    return OpenDcpSafetensors(directory, names, options, artifact);
  }
  for (const std::string& name : DcpMetadataNames(directory, names)) {
    artifact.files.push_back(File::Open(directory / name));
  }
  DcpMetadata metadata = ReadDcpMetadata(artifact.files, options);

  const auto extents = DcpExtentsByFile(metadata);
  std::vector<std::string> data_names;
  for (const DcpFile& file : metadata.files) data_names.push_back(file.name);
  std::vector<Index> parts = ReadShards(
      directory, directory, data_names, options, [&](const FilePtr& file, std::size_t i) {
        RequireWholeDcpFile(*file, metadata.files[i].expected_size, extents[i]);
        const auto image = SafetensorsImageOffset(*file, extents[i]);
        RequireDistinctExtents(*file, extents[i], image.has_value());
        Index part = image ? ReadSafetensorsAt(file, *image, options) : Index();
        part.artifact.files = {file};
        return part;
      });

  DcpStore store = {directory, options, {}, std::move(metadata.entries)};
  for (const FilePtr& file : artifact.files) store.bytes += file->size();
  for (Index& part : parts) {
    artifact.files.push_back(part.artifact.files.front());
    artifact.flaws.insert(artifact.flaws.end(), part.artifact.flaws.begin(),
                          part.artifact.flaws.end());
    const bool has_image = part.artifact.format == kSafetensorsFormat;
    store.AddFile(artifact.files.back(), has_image ? std::optional(std::move(part)) : std::nullopt);
  }
  NoteDcpLeftovers(store, metadata.files, names, artifact);
  return store;
}

}  // namespace ckptest::detail

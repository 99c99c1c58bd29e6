#include "formats/dcp/metadata.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "dtypes/dtype_table.h"
#include "formats/limits.h"
#include "formats/pickle/pickle.h"
#include "formats/pytorch/rebuild.h"
#include "formats/pytorch/walk_budget.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using pickle::Kind;
using pickle::Value;

// On the name alone: the file itself may well be a link to somewhere else.
bool StaysInDcpDirectory(std::string_view name) {
  const Path path(name);
  return !name.empty() && name.find('\0') == std::string_view::npos && !path.has_root_path() &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

// The data files, in the order in which they are first mentioned.
class DcpFileTable {
 public:
  std::size_t Note(std::string_view name, std::int64_t end, const Region& where) {
    const auto [found, is_new] = positions_.try_emplace(std::string(name), files.size());
    if (is_new && !StaysInDcpDirectory(name)) {
      where.Fail(Cat("it names the file ", Quoted(name), ", which is outside its directory"));
    }
    if (is_new) files.push_back({std::string(name)});
    files[found->second].expected_size = std::max(files[found->second].expected_size, end);
    return found->second;
  }

  std::vector<DcpFile> files;

 private:
  std::unordered_map<std::string, std::size_t> positions_;
};

class DcpMetadataReader {
 public:
  DcpMetadataReader(const FilePtr& file, const OpenOptions& options, DcpFileTable& files)
      : region_(Region::Whole(file)),
        options_(options),
        budget_(file->path(), file->size(), options),
        files_(files) {}

  std::vector<DcpEntry> Read() {
    const pickle::Pickle parsed = pickle::ParseWhole(region_, options_);
    const Value fields = parsed.root.state();
    const Value listed = fields.Find("state_dict_metadata");
    if (listed.is(Kind::kNone)) Malformed("it has no state_dict_metadata");
    RequireWithinLimit(region_.file->path(), "the count of entries", listed.entries().size() / 2,
                       options_, kMaxTensors);
    ForEachEntry(fields.Find("storage_data"),
                 [&](Value index, Value info) { NoteStorage(index, info); });
    ForEachEntry(fields.Find("planner_data"),
                 [&](Value name, Value path) { stored_[name.text()].key_path = path; });
    std::vector<DcpEntry> entries;
    ForEachEntry(listed, [&](Value name, Value value) { entries.push_back(Entry(name, value)); });
    return entries;
  }

 private:
  struct Stored {
    std::vector<std::pair<Shape, DcpBlob>> blobs;  // By their corners.
    Value key_path;
    std::string_view unknown_transform;
    bool listed = false;
  };

  template <class Visit>
  void ForEachEntry(Value dict, const Visit& visit) {
    const auto entries = dict.entries();
    for (std::size_t i = 0; i < entries.size(); i += 2) {
      budget_.Spend(WalkBudget::kPerEntry + entries[i].size());
      visit(entries[i], entries[i + 1]);
    }
  }

  void NoteStorage(Value index, Value info) {
    const Value name = index.state().Find("fqn");
    const Value file = info.state().Find("relative_path");
    DcpBlob blob = {.offset = info.state().Find("offset").integer().value_or(-1),
                    .length = info.state().Find("length").integer().value_or(-1)};
    if (!name.is(Kind::kText) || !file.is(Kind::kText) || blob.offset < 0 || blob.length < 0) {
      Malformed(Cat("it does not say where ", Quoted(name.text()), " is stored"));
    }
    budget_.Spend(name.size() + file.size());
    blob.file = files_.Note(file.text(), SaturatingSum(blob.offset, blob.length), region_);
    Stored& stored = stored_[name.text()];
    const Value transforms = info.state().Find("transform_descriptors");
    blob.zstd = transforms.items().size() == 1 && transforms[0].text() == "stream.zstd/1";
    if (!blob.zstd && !transforms.items().empty()) {
      stored.unknown_transform = transforms[0].text().empty() ? "?" : transforms[0].text();
    }
    const Value corner = index.state().Find("offset");
    stored.blobs.emplace_back(corner.is(Kind::kNone) ? Shape() : Integers(corner, name.text()),
                              blob);
  }

  DcpEntry Entry(Value name, Value value) {
    if (!name.is(Kind::kText)) Malformed("an entry has no name");
    DcpEntry entry = {std::string(name.text())};
    Stored& stored = stored_[name.text()];
    if (std::exchange(stored.listed, true)) region_.Fail("duplicate name " + Quoted(entry.name));
    std::sort(stored.blobs.begin(), stored.blobs.end(),
              [](const auto& left, const auto& right) { return left.first < right.first; });
    if (value.class_name().ends_with(".BytesStorageMetadata")) {
      entry.chunks.push_back({{}, {}, {BlobAt(stored, {}, entry.name)}});
      ReadKeyPath(stored.key_path, entry);
    } else {
      ReadTensor(value.state(), stored, entry);
    }
    if (!stored.unknown_transform.empty()) {
      entry.unsupported = "stored with the transform " + Quoted(stored.unknown_transform);
    }
    return entry;
  }

  void ReadTensor(Value fields, const Stored& stored, DcpEntry& entry) {
    entry.is_tensor = true;
    entry.shape = Integers(fields.Find("size"), entry.name);
    RequireSoundShape(entry.shape, region_, entry.name, options_);
    const Value properties = fields.Find("properties").state();
    const Value dtype = properties.is(Kind::kTuple) ? properties[0] : properties.Find("dtype");
    if (!dtype.is(Kind::kGlobal)) Malformed(Cat("tensor ", Quoted(entry.name), " has no dtype"));
    entry.type = TorchElementType(dtype);
    RequireSoundShape(LogicalShape(entry.type.dtype, entry.shape), region_, entry.name, options_);
    if (entry.type.dtype == DType::kUnknown)
      entry.unsupported = "of the type " + Quoted(dtype.text());
    for (const Value& listed : fields.Find("chunks").items()) {
      budget_.Spend(WalkBudget::kPerEntry);
      DcpChunk chunk = {Integers(listed.state().Find("offsets"), entry.name),
                        Integers(listed.state().Find("sizes"), entry.name),
                        {}};
      if (ElementCount(chunk.shape) == 0) continue;
      chunk.copies = {BlobAt(stored, chunk.corner, entry.name)};
      entry.chunks.push_back(std::move(chunk));
    }
  }

  DcpBlob BlobAt(const Stored& stored, const Shape& corner, std::string_view name) const {
    const auto found = std::partition_point(stored.blobs.begin(), stored.blobs.end(),
                                            [&](const auto& blob) { return blob.first < corner; });
    if (found == stored.blobs.end() || found->first != corner) {
      region_.Fail(Cat(corner.empty() ? "" : Cat("the chunk at ", ShapeText(corner), " of "),
                       Quoted(name), " is missing: it is listed, but no file is said to hold it"));
    }
    return found->second;
  }

  void ReadKeyPath(Value path, DcpEntry& entry) {
    RequireWithinLimit(region_.file->path(), "the depth of nesting", path.items().size(), options_,
                       kMaxNesting);
    for (const Value& key : path.items()) {
      budget_.Spend(WalkBudget::kPerEntry + key.size());
      if (const auto position = key.integer()) {
        entry.key_path.emplace_back(*position);
      } else {
        entry.key_path.emplace_back(std::string(key.text()));
      }
    }
    if (entry.key_path.empty()) entry.key_path.emplace_back(entry.name);
  }

  Shape Integers(Value sequence, std::string_view name) {
    auto integers = sequence.AsShape(std::numeric_limits<std::int64_t>::max());
    if (!integers) Malformed(Cat("a size or an offset of ", Quoted(name), " is not integers"));
    if (std::ssize(*integers) > options_.max_rank)
      RequireSoundShape(*integers, region_, name, options_);
    budget_.Spend(8 * std::ssize(*integers));
    return std::move(*integers);
  }

  [[noreturn]] void Malformed(std::string_view cause) const {
    region_.Fail(Cat("not the metadata of a distributed checkpoint: ", cause));
  }

  Region region_;
  const OpenOptions& options_;
  WalkBudget budget_;
  DcpFileTable& files_;
  std::unordered_map<std::string_view, Stored> stored_;
};

// Without collectives nothing is left out for being on another rank too.
void JoinCopiesOfChunks(DcpEntry& entry) {
  const auto box = [](const DcpChunk& chunk) { return std::tie(chunk.corner, chunk.shape); };
  std::stable_sort(
      entry.chunks.begin(), entry.chunks.end(),
      [&](const DcpChunk& left, const DcpChunk& right) { return box(left) < box(right); });
  std::vector<DcpChunk> distinct;
  for (DcpChunk& chunk : entry.chunks) {
    if (distinct.empty() || box(distinct.back()) != box(chunk)) {
      distinct.push_back(std::move(chunk));
    } else {
      distinct.back().copies.push_back(chunk.copies.front());
    }
  }
  entry.chunks = std::move(distinct);
}

void AddEntryOfRank(DcpEntry&& more, DcpEntry& entry) {
  if (more.is_tensor != entry.is_tensor || more.type != entry.type || more.shape != entry.shape) {
    entry.unsupported = "of different types or shapes on different ranks";
    entry.is_tensor = true;
    return;
  }
  if (entry.unsupported.empty()) entry.unsupported = more.unsupported;
  std::move(more.chunks.begin(), more.chunks.end(), std::back_inserter(entry.chunks));
}

}  // namespace

DcpMetadata ReadDcpMetadata(const std::vector<FilePtr>& files, const OpenOptions& options) {
  DcpFileTable table;
  std::vector<DcpEntry> entries;
  std::unordered_map<std::string, std::size_t> positions;
  for (const FilePtr& file : files) {
    for (DcpEntry& entry : DcpMetadataReader(file, options, table).Read()) {
      const auto [found, is_new] = positions.try_emplace(entry.name, entries.size());
      if (is_new) {
        entries.push_back(std::move(entry));
      } else {
        AddEntryOfRank(std::move(entry), entries[found->second]);
      }
    }
  }
  if (files.size() > 1) std::for_each(entries.begin(), entries.end(), JoinCopiesOfChunks);
  return {std::move(table.files), std::move(entries)};
}

}  // namespace ckptest::detail

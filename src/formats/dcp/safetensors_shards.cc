// The shards of HuggingFaceStorageWriter. A tensor's whole shape is recorded nowhere, so it is
// taken to end where its last chunk does.
#include <algorithm>
#include <iterator>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>
#include <utility>

#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "formats/dcp/directory.h"
#include "formats/expansion.h"
#include "formats/json_text.h"
#include "formats/safetensors/safetensors.h"
#include "formats/shards/shards.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

nlohmann::json DcpShardingInfo(const Index& shard, const OpenOptions& options) {
  const nlohmann::json metadata = shard.artifact.metadata();
  const auto info = metadata.find("DCP_SHARDING_INFO");
  if (info == metadata.end() || !info->is_string()) {
    ThrowArtifactError(shard.artifact.path, "it lacks DCP_SHARDING_INFO, which places its chunks");
  }
  return ParseJson(info->get_ref<const std::string&>(), shard.artifact.path, options);
}

Shape SavedOffsets(const nlohmann::json& info, const StoredTensor& tensor, const Path& path) {
  const auto refuse = [&] {
    ThrowArtifactError(path,
                       "DCP_SHARDING_INFO lacks sound saved_offsets for " + Quoted(tensor.name));
  };
  if (!info.contains(tensor.name) || !info[tensor.name].contains("saved_offsets")) refuse();
  const nlohmann::json& offsets = info[tensor.name]["saved_offsets"];
  if (!offsets.is_array() || offsets.size() != tensor.shape().size()) refuse();
  Shape corner;
  for (const nlohmann::json& offset : offsets) {
    if (!offset.is_number_integer() || offset.get<std::int64_t>() < 0) refuse();
    corner.push_back(offset.get<std::int64_t>());
  }
  return corner;
}

DcpEntry StartSafetensorsEntry(const StoredTensor& tensor) {
  const DTypeInfo& info = Info(tensor.dtype());
  DcpEntry entry = {
      tensor.name, true, {info.dtype, info.block_bytes}, Shape(tensor.shape().size())};
  const bool whole_bytes =
      info.block_values == info.values_per_element() || info.dtype == DType::kF4;
  if (!tensor.bytes() || !whole_bytes) entry.unsupported = "of a type that PyTorch does not have";
  return entry;
}

void AddSafetensorsChunk(const StoredTensor& tensor, Shape corner, std::size_t file,
                         const Region& where, DcpEntry& entry) {
  Shape shape = tensor.shape();
  if (tensor.dtype() != entry.type.dtype || shape.size() != entry.shape.size()) {
    where.Fail(Cat("its chunk of ", Quoted(entry.name), " is ", TypeText(tensor.dtype(), shape),
                   ", unlike those in earlier files"));
  }
  if (entry.type.dtype == DType::kF4 && !shape.empty()) shape.back() /= 2;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    entry.shape[axis] = std::max(entry.shape[axis], SaturatingSum(corner[axis], shape[axis]));
  }
  if (ElementCount(shape) == 0) return;
  entry.chunks.push_back({std::move(corner), std::move(shape), {{.file = file}}});
}

// The writer counts ranks from 1, and the count in a name is the highest file number. A rank need
// not have every file, but some rank has each.
void NoteLostDcpShards(const std::vector<std::string>& names, Artifact& artifact) {
  std::set<std::string> ranks, files;
  std::set<std::int64_t> counts;
  constexpr std::size_t kRankLength = std::string_view("shard-00000-").size();
  for (const std::string& name : names) {
    ranks.insert(name.substr(0, kRankLength));
    files.insert(name.substr(kRankLength));
  }
  std::vector<std::string> lost;
  for (const std::string& file : files) {
    const std::optional<NumberedName> name = ParseNumberedName(file);
    if (!name || !counts.insert(name->count).second) continue;
    for (const std::string& sibling : name->Siblings(1, name->count)) {
      if (!files.contains(sibling)) lost.push_back("shard-*-" + sibling);
    }
  }
  const NumberedName rank = {.prefix = "shard-", .digits = 5, .suffix = "-"};
  for (const std::string& start : rank.Siblings(1, std::stoi(ranks.rbegin()->substr(6)))) {
    if (!ranks.contains(start)) lost.push_back(start + '*');
  }
  if (!lost.empty()) artifact.flaws.push_back("numbered files are absent: " + NamesText(lost));
  if (counts.size() > 1) {
    artifact.flaws.push_back(Cat("the shards are of different saves: some names count ",
                                 *counts.begin(), " files, and others ", *counts.rbegin()));
  }
}

}  // namespace

bool IsDcpSafetensorsName(std::string_view name) {
  constexpr std::string_view kPattern = "shard-00000-model-00000-of-00000.safetensors";
  return std::equal(name.begin(), name.end(), kPattern.begin(), kPattern.end(),
                    [](char letter, char wanted) {
                      return wanted == '0' ? letter >= '0' && letter <= '9' : letter == wanted;
                    });
}

DcpStore OpenDcpSafetensors(const Path& directory, const std::vector<std::string>& names,
                            const OpenOptions& options, Artifact& artifact) {
  std::vector<std::string> shard_names;
  std::copy_if(names.begin(), names.end(), std::back_inserter(shard_names), IsDcpSafetensorsName);
  const auto read = [&](const FilePtr& file, std::size_t) {
    return ReadSafetensors(file, options);
  };
  DcpStore store = {directory, options};
  std::unordered_map<std::string, std::size_t> positions;
  for (Index& shard : ReadShards(directory, directory, shard_names, options, read)) {
    const Region where = Region::Whole(shard.artifact.files.front());
    const nlohmann::json info = DcpShardingInfo(shard, options);
    for (const StoredTensor& tensor : shard.tensors) {
      const auto [found, is_new] = positions.try_emplace(tensor.name, store.entries.size());
      if (is_new) store.entries.push_back(StartSafetensorsEntry(tensor));
      DcpEntry& entry = store.entries[found->second];
      AddSafetensorsChunk(tensor, SavedOffsets(info, tensor, where.file->path()),
                          store.files.size(), where, entry);
      RequireSoundShape(LogicalShape(entry.type.dtype, entry.shape), where, entry.name, options);
    }
    artifact.files.push_back(where.file);
    artifact.flaws.insert(artifact.flaws.end(), shard.artifact.flaws.begin(),
                          shard.artifact.flaws.end());
    store.AddFile(where.file, std::move(shard));
  }
  NoteLostDcpShards(shard_names, artifact);
  return store;
}

}  // namespace ckptest::detail

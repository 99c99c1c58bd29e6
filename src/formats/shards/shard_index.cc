// Hugging Face's index: {"metadata": {"total_size": n}, "weight_map": {tensor: shard}}. Nothing in
// the format makes it agree with the shards, so this file checks that it does.
#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_set>
#include <utility>

#include "formats/json_text.h"
#include "formats/limits.h"
#include "formats/non_checkpoints.h"
#include "formats/shards/shards.h"
#include "formats/shards/total_size.h"
#include "io/store.h"
#include "tensor/extras.h"
#include "text/findings.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

struct ShardIndexFile {
  std::map<std::string, std::vector<std::string>> tensors_of_shard;
  nlohmann::json metadata = nlohmann::json::object();
};

// Only the name is judged: in a Hugging Face cache every shard is a link that leads elsewhere.
std::string CheckedShardName(const Path& index_path, const std::string& name) {
  const Path path(name);
  if (path.is_absolute() || std::find(path.begin(), path.end(), "..") != path.end()) {
    ThrowArtifactError(index_path,
                       Cat("the shard name ", Quoted(name), " leaves the index's folder"));
  }
  if (!path.has_filename() || name.find('\0') != name.npos) {
    ThrowArtifactError(index_path, Cat("the shard name ", Quoted(name), " is not a file's name"));
  }
  return path.lexically_normal().string();
}

nlohmann::json ReadShardIndexJson(const File& file, const OpenOptions& options,
                                  const JsonList& list) {
  RequireWithinLimit(file.path(), "the index's size in bytes", file.size(), options,
                     kMaxHeaderBytes);
  const std::string text = ReadString(file, 0, file.size());
  constexpr std::int64_t kShortestEntry = 6;
  if (std::ssize(text) / kShortestEntry > options.max_tensors) {
    RequireWithinLimit(file.path(), "the tensor count", MostKeysAtDepth(text, 2), options,
                       kMaxTensors);
  }
  return ParseJson(text, file.path(), options, list);
}

ShardIndexFile ParseShardIndex(const File& file, const OpenOptions& options) {
  ShardIndexFile index;
  std::map<std::string, std::vector<std::string>*> by_spelling;
  const auto take = [&](const std::string& tensor, const nlohmann::json& shard) {
    if (!shard.is_string()) {
      ThrowArtifactError(file.path(), Cat("the shard of ", Quoted(tensor), " is not a string"));
    }
    const auto& spelling = shard.get_ref<const std::string&>();
    std::vector<std::string>*& tensors = by_spelling[spelling];
    if (!tensors) tensors = &index.tensors_of_shard[CheckedShardName(file.path(), spelling)];
    tensors->push_back(tensor);
  };
  nlohmann::json root =
      ReadShardIndexJson(file, options, {.key = "weight_map", .is_object = true, .take = take});
  const DismantleAtExit guard(root);
  if (!root.contains("weight_map")) {
    ThrowArtifactError(file.path(), "not a checkpoint, nor an index with a weight_map: " +
                                        DescribeNonCheckpoint(ReadHead(file)));
  }
  if (by_spelling.empty())
    ThrowArtifactError(file.path(), "its weight_map is empty, or not a JSON object");
  std::unordered_set<std::string_view> seen;
  for (const auto& [shard, tensors] : index.tensors_of_shard) {
    for (const std::string& tensor : tensors) {
      if (!seen.insert(tensor).second)
        ThrowArtifactError(file.path(),
                           Cat("duplicate key ", Quoted(tensor), " in its weight_map"));
    }
  }
  if (root["metadata"].is_object()) index.metadata = std::move(root["metadata"]);
  return index;
}

std::vector<std::string> IndexedButNotHeld(const std::vector<std::string>& indexed,
                                           const Index& shard) {
  const std::vector<std::string>& plain = shard.artifact.plain_names;
  std::unordered_set<std::string_view> held(plain.begin(), plain.end());
  for (const StoredTensor& tensor : shard.tensors) held.insert(tensor.name);
  std::vector<std::string> lacking;
  std::copy_if(indexed.begin(), indexed.end(), std::back_inserter(lacking),
               [&](const std::string& name) { return !held.contains(name); });
  return lacking;
}

std::vector<std::string> HeldButNotIndexed(const std::vector<std::string>& indexed,
                                           const Index& shard) {
  std::vector<std::string> unlisted;
  for (const StoredTensor& tensor : shard.tensors) {
    if (!tensor.is_extra() && !std::binary_search(indexed.begin(), indexed.end(), tensor.name)) {
      unlisted.push_back(tensor.name);
    }
  }
  return unlisted;
}

// Throws if a shard lacks a tensor that the index puts in it. Returns the lesser flaws.
std::vector<std::string> CompareIndexWithShards(const Path& path, const ShardIndexFile& index,
                                                const std::vector<Index>& shards) {
  constexpr std::int64_t kMostLines = 20;
  std::vector<std::string> flaws;
  std::string lines;
  std::int64_t stale = 0;
  auto shard = shards.begin();
  for (const auto& [name, indexed] : index.tensors_of_shard) {
    const std::vector<std::string> lacking = IndexedButNotHeld(indexed, *shard);
    const std::vector<std::string> unlisted = HeldButNotIndexed(indexed, *shard++);
    if (!lacking.empty() && ++stale <= kMostLines) {
      lines += Line(Cat(NameText(name), " lacks ", NamesText(lacking),
                        unlisted.empty() ? "" : ", and instead holds " + NamesText(unlisted)));
    }
    if (!unlisted.empty()) {
      flaws.push_back(Cat(NameText(name), " holds ", Count(std::ssize(unlisted), "tensor"),
                          " missing from the index: ", NamesText(unlisted)));
    }
  }
  if (stale == 0) return flaws;
  if (stale > kMostLines) lines += Line(Cat("and ", Count(stale - kMostLines, "more shard")));
  ThrowArtifactError(path, Cat("the index or a shard is stale: indexed tensors are absent from ",
                               Count(stale), " of ", Count(std::ssize(shards), "shard"), lines));
}

// An index that lost a shard's entries along with the shard agrees with what is left.
std::optional<std::string> UnindexedNumberFlaw(const Path& folder, const ShardIndexFile& index) {
  const auto is_there = [&](const std::string& name) {
    return index.tensors_of_shard.contains(name) || !IsAbsent(folder / name);
  };
  std::set<std::pair<std::string, std::string>> sets;
  for (const auto& [name, tensors] : index.tensors_of_shard) {
    const std::optional<NumberedName> shard = ParseNumberedName(name);
    if (!shard || !sets.emplace(shard->prefix, shard->suffix).second) continue;
    std::vector<std::string> absent = shard->WholeSet(is_there);
    std::erase_if(absent, is_there);
    if (absent.empty()) continue;
    return Cat("the shards' names count ", Count(shard->count, "file"),
               ", but neither the index nor the folder has ", NamesText(absent));
  }
  return std::nullopt;
}

// transformers loads model.safetensors, if there is one, and never looks at the index.
std::optional<std::string> UnshardedRivalFlaw(const Path& path, const ShardIndexFile& index) {
  constexpr std::string_view kEnding = ".index.json";
  std::string name = path.filename().string();
  if (!name.ends_with(kEnding) || name == kEnding) return std::nullopt;
  name.resize(name.size() - kEnding.size());
  if (index.tensors_of_shard.contains(name) || !IsFile(path.parent_path() / name)) {
    return std::nullopt;
  }
  return Cat("a stray ", NameText(name), " lies beside the index, and loaders may take it instead");
}

}  // namespace

Index ReadShardIndex(const FilePtr& file, const OpenOptions& options) {
  const Path& path = file->path();
  ShardIndexFile listed = ParseShardIndex(*file, options);
  std::vector<std::string> names;
  for (auto& [name, tensors] : listed.tensors_of_shard) {
    names.push_back(name);
    std::sort(tensors.begin(), tensors.end());
  }
  std::vector<Index> shards = ReadShards(path, path.parent_path(), names, options);
  const std::vector<std::string> unlisted = CompareIndexWithShards(path, listed, shards);

  Index index = JoinShards(path, std::move(shards));
  Artifact& artifact = index.artifact;
  artifact.side_files.push_back(file);
  artifact.flaws.insert(artifact.flaws.end(), unlisted.begin(), unlisted.end());
  NoteStrayShards(path.parent_path(), names, artifact);
  for (const auto& flaw :
       {UnshardedRivalFlaw(path, listed), UnindexedNumberFlaw(path.parent_path(), listed),
        TotalSizeFlaw(listed.metadata, index)}) {
    if (flaw) artifact.flaws.push_back(*flaw);
  }
  artifact.metadata = [of_shards = std::move(artifact.metadata), own = std::move(listed.metadata)] {
    nlohmann::json all = of_shards();
    all.update(own);
    return all;
  };
  return index;
}

bool HasAnyIndexedShard(const Path& index_path, const OpenOptions& options) {
  try {
    const auto shards = ParseShardIndex(*File::Open(index_path), options).tensors_of_shard;
    return std::any_of(shards.begin(), shards.end(), [&](const auto& shard) {
      return !IsAbsent(index_path.parent_path() / shard.first);
    });
  } catch (const IoError&) {
    throw;
  } catch (const ArtifactError&) {
    return true;
  }
}

}  // namespace ckptest::detail

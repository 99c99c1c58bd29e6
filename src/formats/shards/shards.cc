#include "formats/shards/shards.h"

#include <algorithm>
#include <atomic>
#include <exception>
#include <iterator>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "formats/detect.h"
#include "formats/limits.h"
#include "io/distant_file.h"
#include "io/parallel.h"
#include "io/store.h"
#include "text/errors.h"
#include "text/findings.h"
#include "text/names.h"
#include "text/text.h"
#include "text/urls.h"
#include "text/voice.h"

namespace ckptest::detail {
namespace {

// Absent shards all have the same story, so past a screenful their names are folded.
constexpr std::size_t kMostAbsentShardLines = 20;

struct ShardProblem {
  bool absent = false;
  Wording cause = {};  // Null if the shard is sound.
};

bool IsBadShard(const ShardProblem& problem) { return problem.cause != nullptr; }

std::string BadShardsText(const std::vector<std::string>& names,
                          const std::vector<ShardProblem>& problems, Voice voice) {
  std::vector<std::string> absent;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (problems[i].absent) absent.push_back(names[i]);
  }
  const bool fold = absent.size() > kMostAbsentShardLines;
  std::string lines = fold ? ListNames("absent", absent) : "";
  for (std::size_t i = 0; i < names.size(); ++i) {
    const ShardProblem& problem = problems[i];
    if (!problem.cause || (fold && problem.absent)) continue;
    lines += Line(Cat(NameText(names[i]), ": ", problem.cause(voice)));
  }
  return Cat(Count(std::count_if(problems.begin(), problems.end(), IsBadShard)), " of ",
             Count(std::ssize(names), "shard"), " cannot be read", lines);
}

template <class T>
void MoveToEnd(std::vector<T>& from, std::vector<T>& to) {
  std::move(from.begin(), from.end(), std::back_inserter(to));
  from = std::vector<T>();
}

std::function<nlohmann::json()> JoinShardMetadata(const std::vector<Index>& shards) {
  std::vector<std::function<nlohmann::json()>> parts;
  for (const Index& shard : shards) {
    if (shard.artifact.metadata) parts.push_back(shard.artifact.metadata);
  }
  return [parts = std::move(parts)] {
    nlohmann::json::object_t all;
    for (const auto& part : parts) {
      nlohmann::json own = part();
      if (own.is_object()) all.merge(own.get_ref<nlohmann::json::object_t&>());
    }
    return nlohmann::json(std::move(all));
  };
}

std::function<std::vector<StoredChecksum>()> JoinShardChecksums(const std::vector<Index>& shards) {
  std::vector<std::function<std::vector<StoredChecksum>()>> parts;
  for (const Index& shard : shards) {
    if (shard.artifact.checksums) parts.push_back(shard.artifact.checksums);
  }
  if (parts.empty()) return nullptr;
  return [parts = std::move(parts)] {
    std::vector<StoredChecksum> all;
    for (const auto& part : parts) {
      std::vector<StoredChecksum> own = part();
      MoveToEnd(own, all);
    }
    return all;
  };
}

}  // namespace

std::vector<Index> ReadShards(const Path& path, const Path& folder,
                              const std::vector<std::string>& names, const OpenOptions& options,
                              const ShardReader& read) {
  std::vector<Index> shards(names.size());
  std::vector<ShardProblem> problems(names.size());
  std::atomic<std::uint64_t> tensors = 0;
  const auto read_shard = [&](std::size_t i, int = 0) {
    const Path shard_path = folder / names[i];
    if (IsAbsent(shard_path)) {
      problems[i] = {true, [](Voice) { return "absent"; }};
      return;
    }
    try {
      const FilePtr file = File::Open(shard_path);
      shards[i] = read ? read(file, i) : ReadFileAlone(file, options);
    } catch (const IoError&) {
      throw;
    } catch (const ArtifactError& error) {
      problems[i].cause = [in_cpp = CauseOf(error, Voice::kCpp),
                           in_command = CauseOf(error, Voice::kCommand)](Voice voice) {
        return Say(voice, in_cpp, in_command);
      };
    }
    RequireWithinLimit(path, "the tensor count of the shards read so far",
                       tensors += shards[i].tensors.size(), options, kMaxTensors);
  };
  IsUrl(folder) ? ForEachAtOnce(names.size(), read_shard) : ParallelFor(names.size(), read_shard);
  if (std::any_of(problems.begin(), problems.end(), IsBadShard)) {
    ThrowArtifactError(path, [&](Voice voice) { return BadShardsText(names, problems, voice); });
  }
  return shards;
}

Index JoinShards(const Path& path, std::vector<Index> shards) {
  Index whole;
  whole.artifact.path = path;
  whole.artifact.format = shards.front().artifact.format;
  whole.artifact.metadata = JoinShardMetadata(shards);
  whole.artifact.checksums = JoinShardChecksums(shards);
  std::size_t tensors = 0;
  for (const Index& shard : shards) tensors += shard.tensors.size();
  whole.tensors.reserve(tensors);
  for (Index& shard : shards) {
    MoveToEnd(shard.tensors, whole.tensors);
    MoveToEnd(shard.artifact.files, whole.artifact.files);
    MoveToEnd(shard.artifact.side_files, whole.artifact.side_files);
    if (shard.artifact.failed_listing)
      whole.artifact.failed_listing = shard.artifact.failed_listing;
    MoveToEnd(shard.artifact.flaws, whole.artifact.flaws);
    MoveToEnd(shard.artifact.plain_names, whole.artifact.plain_names);
  }
  return whole;
}

void NoteStrayShards(const Path& folder, const std::vector<std::string>& names,
                     Artifact& artifact) {
  if (!StoreOf(folder).CanList()) return;  // IsIntact says so.
  const std::set<std::string> members(names.begin(), names.end());
  std::set<std::string> families;
  std::set<Path> subfolders;
  for (const std::string& name : names) {
    families.insert(ShardFamily(name));
    subfolders.insert(Path(name).parent_path());
  }
  std::vector<std::string> strays;
  for (const Path& subfolder : subfolders) {
    try {
      for (const std::string& file : ListFileNames(folder / subfolder)) {
        const std::string name = (subfolder / file).string();
        if (!members.contains(name) && families.contains(ShardFamily(name))) strays.push_back(name);
      }
    } catch (const IoError&) {
      artifact.failed_listing = std::current_exception();  // The tensors can still be read.
    }
  }
  if (strays.empty()) return;
  artifact.flaws.push_back(Cat(Count(std::ssize(strays), "stray shard"),
                               " beside the checkpoint's own: ", NamesText(strays)));
}

Index ReadNumberedShards(const Path& folder, const NumberedName& shard,
                         const OpenOptions& options) {
  const auto is_there = [&](const std::string& name) { return !IsAbsent(folder / name); };
  const std::vector<std::string> names = shard.WholeSet(is_there);
  if (names.size() > 1 && !is_there(names.back()) && !is_there(shard.Sibling(0)) &&
      std::all_of(names.begin(), names.end() - 1, is_there)) {
    ThrowArtifactError(
        folder, Cat("1 of ", Count(std::ssize(names), "shard"), " cannot be read",
                    Line(Cat(NameText(names.back()), ": absent (or ", NameText(shard.Sibling(0)),
                             " is, if they are counted from 0)"))));
  }
  Index index = JoinShards(folder, ReadShards(folder, folder, names, options));
  NoteStrayShards(folder, names, index.artifact);
  return index;
}

}  // namespace ckptest::detail

#include "formats/shards/directory.h"

#include <algorithm>
#include <exception>
#include <optional>
#include <set>
#include <utility>

#include "formats/detect.h"
#include "formats/diffusers/pipeline.h"
#include "formats/format_table.h"
#include "formats/non_checkpoints.h"
#include "formats/shards/ranks.h"
#include "formats/shards/shards.h"
#include "formats/weight_files.h"
#include "io/distant_file.h"
#include "io/store.h"
#include "text/findings.h"
#include "text/names.h"
#include "text/natural_order.h"
#include "text/text.h"
#include "text/urls.h"

namespace ckptest::detail {
namespace {

using FileNames = std::vector<std::string>;

// The files of a folder that count as its most preferred format among those that are read.
struct Candidates {
  const FormatRow* format = nullptr;
  FileNames names = {};

  void Offer(const FormatRow* row, const std::string& name) {
    if (row == nullptr || !row->is_read() || (format != nullptr && format < row)) return;
    if (std::exchange(format, row) != row) names.clear();
    names.push_back(name);
  }
};

bool HasUnusualName(const std::string& name) {
  const FormatRow* claimed = FormatClaimedBy(name);
  return claimed == nullptr || !claimed->is_read();
}

// What a file counts as, or why that cannot be told.
struct LookedAt {
  const FormatRow* format = nullptr;
  std::exception_ptr failure = {};
};

std::vector<LookedAt> LookAtFiles(const Path& directory, const FileNames& names,
                                  const OpenOptions& options) {
  std::vector<LookedAt> found(names.size());
  const bool is_distant = IsUrl(directory);
  ForEachIn(directory, names.size(), [&](std::size_t i) {
    if (IsTrainerState(names[i]) || (is_distant && IsNamedLikeTextOrAPicture(names[i]))) return;
    try {
      found[i].format = FormatOfFile(directory / names[i], options);
    } catch (const IoError&) {
      found[i].failure = std::current_exception();
    }
  });
  return found;
}

Candidates FindCandidates(const Path& directory, const FileNames& names,
                          const OpenOptions& options) {
  Candidates best;
  std::vector<std::pair<const FormatRow*, std::exception_ptr>> unread;
  const std::vector<LookedAt> files = LookAtFiles(directory, names, options);
  for (std::size_t i = 0; i < names.size(); ++i) {
    best.Offer(files[i].format, names[i]);
    if (files[i].failure) unread.emplace_back(FormatClaimedBy(names[i]), files[i].failure);
  }
  // Somebody's private log is no obstacle, but a file that may be the checkpoint, or its rival, is.
  const bool found_usual = !std::all_of(best.names.begin(), best.names.end(), HasUnusualName);
  for (const auto& [claimed, failure] : unread) {
    if (!found_usual || (claimed != nullptr && claimed <= best.format))
      std::rethrow_exception(failure);
  }
  // "model.safetensors.bak" and "rust_model.ot" are no rivals to files with the usual endings.
  if (found_usual) std::erase_if(best.names, HasUnusualName);
  return best;
}

FileNames ChooseIndexes(const Path& directory, const FileNames& names, const OpenOptions& options) {
  Candidates indexes;
  for (const std::string& name : names) indexes.Offer(FormatIndexedBy(name), name);
  if (indexes.names.empty()) return {};
  // Downloading "*.json" and "*.safetensors" brings PyTorch's index along, without its shards.
  const auto is_preferred = [&](const std::string& name) {
    const FormatRow* row = FormatByName(name);
    return row != nullptr && row->has_index && row < indexes.format;
  };
  if (std::any_of(names.begin(), names.end(), is_preferred)) {
    std::erase_if(indexes.names, [&](const std::string& index) {
      return !HasAnyIndexedShard(directory / index, options);
    });
  }
  return indexes.names;
}

// Keeps the first shard of each numbered set.
void DropLaterShards(FileNames& names) {
  std::set<std::pair<std::string, std::string>> sets;
  std::erase_if(names, [&](const std::string& name) {
    const std::optional<NumberedName> shard = ParseNumberedName(name);
    return shard && !sets.emplace(shard->prefix, shard->suffix).second;
  });
}

const std::string& RequireOneCandidate(const Path& directory, const FileNames& candidates) {
  if (candidates.size() == 1) return candidates.front();
  constexpr std::size_t kMostLines = 20;
  std::string lines;
  if (candidates.size() > kMostLines) {
    lines = ListNames("candidates", candidates);
  } else {
    for (const std::string& name : candidates) lines += Line(NameText(name));
  }
  ThrowArtifactError(directory, Cat("the directory holds ", Count(std::ssize(candidates)),
                                    " checkpoints; open one of them by its path", lines));
}

// "; a.index is a part of a TensorFlow checkpoint bundle, ...", or else what a ".bin" turned out to
// be.
std::string WhyNoFileIsRead(const Path& directory, const FileNames& names,
                            const OpenOptions& options) {
  for (const WeightFile& file : FindWeightFiles(directory, {}, options)) {
    if (file.format == nullptr || IsTrainerState(file.name)) continue;
    if (file.format->is_read()) break;  // It is in a subfolder, which the message lists.
    return Cat("; ", NameText(file.name), " is ", UnreadFormatText(*file.format));
  }
  for (const std::string& name : names) {
    if (FormatByDoubtfulName(name) == nullptr || IsTrainerState(name)) continue;
    return Cat("; ", NameText(name), " is not a checkpoint: ",
               DescribeNonCheckpoint(ReadHead(*File::Open(directory / name))));
  }
  return "";
}

[[noreturn]] void RefuseDirectoryWithoutWeights(const Path& directory, const FileNames& names,
                                                const OpenOptions& options) {
  FileNames entries;
  for (const FolderEntry& entry : ListFolder(directory)) {
    entries.push_back(entry.name + (entry.kind == EntryKind::kFolder ? "/" : ""));
  }
  ThrowArtifactError(directory, Cat("no checkpoint in this directory, which ",
                                    entries.empty() ? "is empty" : "holds " + NamesText(entries, 8),
                                    WhyNoFileIsRead(directory, names, options)));
}

Index ReadOnlyFile(const Path& path, const OpenOptions& options) {
  Index index = ReadFileAndItsParts(File::Open(path), options);
  if (const FileNames absent = NoteTensorParallelRank(path, options, index); !absent.empty()) {
    index.artifact.flaws.push_back(Cat(PathText(path.filename()), " is ", index.artifact.part_of,
                                       ", and the folder lacks ", NamesText(absent)));
  }
  return index;
}

bool IsLoneArray(const std::string& name) {
  return name.ends_with(".npy") && !ParseNumberedName(name);
}

// A copy or a checkout loses the files' times, so their names give the order.
Index ReadArrays(const Path& directory, FileNames names, const OpenOptions& options) {
  std::ranges::sort(names, InNaturalOrder);
  return JoinShards(directory, ReadShards(directory, directory, names, options));
}

Index ReadPreferredFiles(const Path& directory, const OpenOptions& options) {
  FileNames names = ListFileNames(directory);
  const FormatRow* folder_format = FormatByFolder(names);
  // Hidden files are partial downloads and the like, or macOS's "._model.safetensors".
  std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });

  if (const FileNames indexes = ChooseIndexes(directory, names, options); !indexes.empty()) {
    const Path index = directory / RequireOneCandidate(directory, indexes);
    return ReadFileAndItsParts(File::Open(index), options);
  }
  if (folder_format != nullptr) return folder_format->read_folder(directory, options);

  auto [format, files] = FindCandidates(directory, names, options);
  if (files.empty()) RefuseDirectoryWithoutWeights(directory, names, options);
  if (files.size() > 1 && std::ranges::all_of(files, IsLoneArray))
    return ReadArrays(directory, files, options);
  RefuseTensorParallelRanks(directory, files);
  DropLaterShards(files);
  const std::string& name = RequireOneCandidate(directory, files);
  const std::optional<NumberedName> shard = ParseNumberedName(name);
  if (shard && format->read_numbered == nullptr)
    return ReadNumberedShards(directory, *shard, options);
  if (shard && shard->count > 1)
    return format->read_numbered(directory, directory, *shard, options);
  return ReadOnlyFile(directory / name, options);
}

}  // namespace

Index ReadDirectory(const Path& directory, const OpenOptions& options) {
  std::optional<Index> pipeline = ReadPipeline(directory, options);
  Index index = pipeline ? std::move(*pipeline) : ReadPreferredFiles(directory, options);
  if (!StoreOf(directory).CanList()) return index;
  std::vector<Path> opened;
  for (const FilePtr& file : index.artifact.files) opened.push_back(file->path());
  for (const FilePtr& file : index.artifact.side_files) opened.push_back(file->path());
  for (WeightFile& file : FindWeightFiles(directory, opened, options)) {
    index.artifact.unopened.push_back(std::move(file.name));
  }
  return index;
}

}  // namespace ckptest::detail

#include "formats/shards/directory.h"

#include <algorithm>
#include <exception>
#include <map>
#include <set>
#include <utility>

#include "formats/dcp/dcp.h"
#include "formats/detect.h"
#include "formats/format_table.h"
#include "formats/gguf/gguf.h"
#include "formats/non_checkpoints.h"
#include "formats/pytorch/torch_save.h"
#include "formats/shards/shards.h"
#include "io/store.h"
#include "text/findings.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using FileNames = std::vector<std::string>;

// In order of precedence. The last is opened only to say what is wrong with it.
enum class WeightsKind { kSafetensors, kGguf, kPyTorch, kNumPy, kUnrecognisedBin };

std::optional<WeightsKind> KindByExtension(const Path& name) {
  const Path extension = name.extension();
  if (extension == ".safetensors") return WeightsKind::kSafetensors;
  if (extension == ".gguf") return WeightsKind::kGguf;
  if (extension == ".npy" || extension == ".npz") return WeightsKind::kNumPy;
  for (const char* usual : {".bin", ".pt", ".pth", ".ckpt"}) {
    if (extension == usual) return WeightsKind::kPyTorch;
  }
  return std::nullopt;
}

// A broken file counts as what its name claims. Passing over it would test some other file.
std::optional<WeightsKind> KindOfFile(const Path& path) {
  const std::optional<WeightsKind> claimed = KindByExtension(path);
  std::string head;
  try {
    head = ReadHead(*File::Open(path));
  } catch (const IoError&) {
    throw;
  } catch (const ArtifactError&) {
    return claimed;
  }
  if (const FormatRow* row = FormatByHead(head); row != nullptr && row->is_read()) {
    return KindByExtension(row->names.front());
  }
  if (StartsAsZip(head)) {
    return claimed == WeightsKind::kNumPy ? WeightsKind::kNumPy : WeightsKind::kPyTorch;
  }
  // Tokenizers, datasets and other runtimes use ".bin" too.
  if (path.extension() == ".bin" && !DescribePlaceholder(head)) {
    return WeightsKind::kUnrecognisedBin;
  }
  return claimed;
}

// What Hugging Face's Trainer and Accelerate save beside the weights: "rng_state_3.pth".
bool IsTrainerState(std::string_view name) {
  std::string_view stem = name.substr(0, name.rfind('.'));
  stem = stem.substr(0, stem.find_last_not_of("_0123456789") + 1);
  constexpr std::string_view kStems[] = {"training_args", "optimizer", "scheduler",    "scaler",
                                         "rng_state",     "sampler",   "random_states"};
  return std::find(std::begin(kStems), std::end(kStems), stem) != std::end(kStems);
}

// The files of the first kind found.
std::pair<WeightsKind, FileNames> FindWeightFiles(const Path& directory, const FileNames& names) {
  std::map<WeightsKind, FileNames> by_kind;
  std::vector<std::pair<std::optional<WeightsKind>, std::exception_ptr>> unread;
  for (const std::string& name : names) {
    if (IsTrainerState(name)) continue;
    try {
      if (const auto kind = KindOfFile(directory / name)) by_kind[*kind].push_back(name);
    } catch (const IoError&) {
      unread.emplace_back(KindByExtension(name), std::current_exception());
    }
  }
  // Somebody's private log is no obstacle, but a file that may be the checkpoint, or its rival, is.
  const auto is_unusual = [](const std::string& name) { return !KindByExtension(name); };
  const bool found_usual = !by_kind.empty() &&
                           by_kind.begin()->first != WeightsKind::kUnrecognisedBin &&
                           !std::ranges::all_of(by_kind.begin()->second, is_unusual);
  for (const auto& [claimed, failure] : unread) {
    if (!found_usual || (claimed && *claimed <= by_kind.begin()->first)) {
      std::rethrow_exception(failure);
    }
  }
  if (by_kind.empty()) return {};
  // "model.safetensors.bak" and "rust_model.ot" are no rivals to files with the usual endings.
  FileNames& files = by_kind.begin()->second;
  if (!std::all_of(files.begin(), files.end(), is_unusual)) std::erase_if(files, is_unusual);
  return *by_kind.begin();
}

// Those like "model.safetensors.index.json" or "pytorch_model.bin.index.fp16.json".
FileNames FindIndexes(const FileNames& names, WeightsKind kind) {
  FileNames indexes;
  std::copy_if(names.begin(), names.end(), std::back_inserter(indexes), [&](const auto& name) {
    const std::size_t at = name.rfind(".index.");
    return at != name.npos && name.ends_with(".json") &&
           KindByExtension(name.substr(0, at)) == kind;
  });
  return indexes;
}

FileNames ChooseIndexes(const Path& directory, const FileNames& names, const OpenOptions& options) {
  FileNames indexes = FindIndexes(names, WeightsKind::kSafetensors);
  if (!indexes.empty()) return indexes;
  indexes = FindIndexes(names, WeightsKind::kPyTorch);
  // Downloading "*.json" and "*.safetensors" brings PyTorch's index along, without its shards.
  const auto is_safetensors = [](const std::string& name) {
    return name.ends_with(".safetensors");
  };
  if (std::any_of(names.begin(), names.end(), is_safetensors)) {
    std::erase_if(indexes, [&](const std::string& index) {
      return !HasAnyIndexedShard(directory / index, options);
    });
  }
  return indexes;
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

[[noreturn]] void RefuseDirectoryWithoutWeights(const Path& directory) {
  FileNames entries;
  for (const FolderEntry& entry : ListFolder(directory)) {
    entries.push_back(entry.name + (entry.kind == EntryKind::kFolder ? "/" : ""));
  }
  ThrowArtifactError(directory,
                     Cat("no checkpoint in this directory, which ",
                         entries.empty() ? "is empty" : "holds " + NamesText(entries, 8)));
}

}  // namespace

Index ReadDirectory(const Path& directory, const OpenOptions& options) {
  FileNames names = ListFileNames(directory);
  const bool is_dcp = IsDcpDirectory(names);
  // Hidden files are partial downloads and the like, or macOS's "._model.safetensors".
  std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });

  if (const FileNames indexes = ChooseIndexes(directory, names, options); !indexes.empty()) {
    const Path index = directory / RequireOneCandidate(directory, indexes);
    return ReadFileAndItsParts(File::Open(index), options);
  }
  if (is_dcp) return ReadDcp(directory, options);

  auto [kind, files] = FindWeightFiles(directory, names);
  if (files.empty()) RefuseDirectoryWithoutWeights(directory);
  DropLaterShards(files);
  const std::string& name = RequireOneCandidate(directory, files);
  const std::optional<NumberedName> shard = ParseNumberedName(name);
  if (shard && kind != WeightsKind::kGguf) return ReadNumberedShards(directory, *shard, options);
  if (shard && shard->count > 1) return ReadGgufSplit(directory, directory, *shard, options);
  return ReadFileAndItsParts(File::Open(directory / name), options);
}

}  // namespace ckptest::detail

#include "formats/weight_files.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <utility>

#include "ckptest/error.h"
#include "formats/format_table.h"
#include "formats/json_text.h"
#include "formats/non_checkpoints.h"
#include "io/distant_file.h"
#include "io/store.h"
#include "text/unicode.h"
#include "text/urls.h"

namespace ckptest::detail {
namespace {

constexpr int kDeepestSubfolder = 2;
constexpr std::size_t kMostSubfolders = 256;
// An index's metadata, which comes before its weight_map, is far shorter.
constexpr std::int64_t kIndexHeadBytes = 1 << 20;

bool IsOneOf(std::string_view text, std::span<const std::string_view> choices) {
  return std::find(choices.begin(), choices.end(), text) != choices.end();
}

bool HasWeightMapKey(const File& file) {
  constexpr std::string_view kKey = "\"weight_map\"";
  const std::string text = AsUtf8(ReadString(file, 0, std::min(file.size(), kIndexHeadBytes)));
  const std::size_t key = text.find(kKey);
  if (key == std::string::npos) return false;
  const std::size_t next = text.find_first_not_of(" \t\r\n", key + kKey.size());
  return next != std::string::npos && text[next] == ':';
}

const FormatRow* FormatOfZip(const FilePtr& file, const FormatRow* claimed,
                             const OpenOptions& options) {
  if (claimed != nullptr && claimed->fills_zip != nullptr) return claimed;
  try {
    const FormatRow* row = FormatByMembers(ZipArchive(Region::Whole(file), options));
    return row != nullptr ? row : claimed;
  } catch (const IoError&) {
    throw;
  } catch (const ArtifactError&) {
    const auto reads_zips = [](const FormatRow& row) { return row.read_zip != nullptr; };
    return &*std::find_if(FormatRows().begin(), FormatRows().end(), reads_zips);
  }
}

// The optimizer's state is as large as the weights, and worth a mention. The rest is bookkeeping.
bool IsBookkeeping(std::string_view name) {
  return IsTrainerState(name) && !name.starts_with("optimizer");
}

class WeightFileSearch {
 public:
  WeightFileSearch(const Path& folder, const std::vector<Path>& opened, const OpenOptions& options)
      : folder_(folder), options_(options) {
    for (const Path& path : opened) opened_.insert(path.lexically_normal());
  }

  std::vector<WeightFile> Run() && {
    // Breadth first, so that the folder's own files lead.
    for (std::size_t first = 0, end = 1; first < end;
         first = std::exchange(end, subfolders_.size())) {
      std::vector<Entries> level(end - first);
      ForEachIn(folder_, level.size(), [&](std::size_t i) {
        if (first + i <= kMostSubfolders) level[i] = EntriesOf(subfolders_[first + i]);
      });
      for (std::size_t i = 0; i < level.size(); ++i) {
        const Subfolder subfolder = subfolders_[first + i];
        level[i] ? Search(subfolder, *level[i]) : found_.push_back({subfolder.prefix});
      }
    }
    return std::move(found_);
  }

 private:
  struct Subfolder {
    std::string prefix;
    int depth = 0;
  };

  using Entries = std::optional<std::vector<FolderEntry>>;

  // Nothing if it cannot be listed, as somebody's private folder on a disk cannot.
  Entries EntriesOf(const Subfolder& subfolder) const {
    try {
      return ListFolder(folder_ / subfolder.prefix);
    } catch (const ArtifactError&) {
      if (subfolder.depth == 0 || IsUrl(folder_)) throw;
      return std::nullopt;
    }
  }

  void Search(const Subfolder& subfolder, const std::vector<FolderEntry>& entries) {
    for (const FolderEntry& entry : entries) {
      if (entry.kind != EntryKind::kFolder) {
        Consider(entry.name, subfolder);
      } else if (subfolder.depth < kDeepestSubfolder && !entry.name.starts_with('.')) {
        subfolders_.push_back({subfolder.prefix + entry.name + '/', subfolder.depth + 1});
      }
    }
  }

  void Consider(const std::string& name, const Subfolder& subfolder) {
    const FormatRow* format = FormatByName(name);
    const bool is_hidden = name.starts_with('.') && (format == nullptr || format->is_read());
    const bool look_inside = format == nullptr && subfolder.depth == 0;
    if (is_hidden || (format == nullptr && !look_inside) || IsBookkeeping(name)) return;
    const Path path = folder_ / subfolder.prefix / name;
    if (opened_.contains(path.lexically_normal())) return;
    try {
      if (look_inside && !IsNamedLikeTextOrAPicture(name)) format = FormatOfFile(path, options_);
      if (format != nullptr) found_.push_back({subfolder.prefix + name, format});
    } catch (const IoError&) {
      if (IsUrl(folder_)) throw;
      found_.push_back({name});
    }
  }

  const Path& folder_;
  const OpenOptions& options_;
  std::set<Path> opened_;
  std::vector<Subfolder> subfolders_ = {Subfolder{"", 0}};
  std::vector<WeightFile> found_;
};

}  // namespace

bool LooksLikeWeights(const Path& path) {
  if (IsAbsent(path)) return false;
  if (IsFolder(path)) return !FindWeightFiles(path, {}, {}).empty();
  const std::string name = path.filename().string();
  if (FormatByName(name) != nullptr || IsNamedLikeACheckpoint(name)) return true;
  if (!IsFile(path)) return false;
  const FilePtr file = File::Open(path);
  const std::string head = ReadHead(*file);
  if (FormatByHead(head) != nullptr || IsPointerToContent(head)) return true;
  const std::string text = AsUtf8(head);
  return !LooksLikeText(text) || (StartsAsJsonObject(text) && HasWeightMapKey(*file));
}

bool IsNamedLikeACheckpoint(std::string_view name) {
  const FormatRow* row = FormatByName(name);
  if (row != nullptr) return row->read != nullptr || row->read_zip != nullptr;
  return name.ends_with(".index.json") || FormatIndexedBy(name) != nullptr;
}

const FormatRow* FormatClaimedBy(std::string_view name) {
  const FormatRow* row = FormatByName(name);
  return row != nullptr ? row : FormatByDoubtfulName(name);
}

const FormatRow* FormatIndexedBy(std::string_view name) {
  const std::size_t at = name.rfind(".index.");
  if (at == name.npos || !name.ends_with(".json")) return nullptr;
  const FormatRow* row = FormatClaimedBy(name.substr(0, at));
  return row != nullptr && row->has_index ? row : nullptr;
}

const FormatRow* FormatOfFile(const Path& path, const OpenOptions& options) {
  const std::string name = path.filename().string();
  const FormatRow* claimed = FormatClaimedBy(name);
  if (!IsFile(path)) return claimed;
  const FilePtr file = File::Open(path);
  const std::string head = ReadHead(*file);
  const FormatRow* by_head = FormatByHead(head);
  if (by_head != nullptr && by_head->is_read()) return by_head;
  if (StartsAsZip(head)) return FormatOfZip(file, claimed, options);
  // Tokenizers, datasets and other runtimes use the doubtful names too.
  const bool is_believed = FormatByName(name) != nullptr || DescribePlaceholder(head).has_value();
  return is_believed ? claimed : by_head;
}

bool IsNamedLikeTextOrAPicture(const Path& name) {
  constexpr std::string_view kEndings[] = {".json", ".jsonl", ".txt", ".md",  ".py",  ".jinja",
                                           ".yaml", ".yml",   ".log", ".csv", ".png", ".jpg"};
  return IsOneOf(name.extension().string(), kEndings);
}

bool IsTrainerState(std::string_view name) {
  std::string_view stem = name.substr(0, name.rfind('.'));
  stem = stem.substr(0, stem.find_last_not_of("_0123456789") + 1);
  constexpr std::string_view kStems[] = {"training_args", "optimizer", "scheduler",    "scaler",
                                         "rng_state",     "sampler",   "random_states"};
  return IsOneOf(stem, kStems);
}

std::vector<WeightFile> FindWeightFiles(const Path& folder, const std::vector<Path>& opened,
                                        const OpenOptions& options) {
  return WeightFileSearch(folder, opened, options).Run();
}

}  // namespace ckptest::detail

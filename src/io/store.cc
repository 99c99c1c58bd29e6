#include "io/store.h"

#include <utility>

#include "io/disk/disk_store.h"
#include "io/url_stores.h"
#include "text/urls.h"

namespace ckptest::detail {

const Store& StoreOf(const std::filesystem::path& path) {
  return IsUrl(path) ? StoreOfUrl(path) : DiskStore();
}

std::filesystem::path Pinned(const std::filesystem::path& path) {
  return IsUrl(path) ? StoreOfUrl(path).RealPath(path) : path;
}

bool IsAbsent(const std::filesystem::path& path) {
  return StoreOf(path).KindOf(path) == EntryKind::kAbsent;
}

bool IsFile(const std::filesystem::path& path) {
  return StoreOf(path).KindOf(path) == EntryKind::kFile;
}

bool IsFolder(const std::filesystem::path& path) {
  return StoreOf(path).KindOf(path) == EntryKind::kFolder;
}

std::vector<FolderEntry> ListFolder(const std::filesystem::path& folder) {
  return StoreOf(folder).List(folder.empty() ? "." : folder);
}

std::vector<std::string> ListFileNames(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  for (FolderEntry& entry : ListFolder(folder)) {
    if (entry.kind != EntryKind::kFolder) names.push_back(std::move(entry.name));
  }
  return names;
}

}  // namespace ckptest::detail

#include <algorithm>
#include <string>
#include <vector>

#include "ckptest/bundle.h"
#include "ckptest/digest.h"
#include "io/file.h"
#include "io/parallel.h"
#include "io/store.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

struct TreeFile {
  Path relative;
  FilePtr file;
};

bool LiesWithin(const Path& inner, const Path& outer) {
  return std::mismatch(outer.begin(), outer.end(), inner.begin(), inner.end()).first == outer.end();
}

class TreeWalk {
 public:
  explicit TreeWalk(const Path& root) : root_(root) { List({}); }

  std::vector<TreeFile> files() && { return std::move(files_); }

 private:
  void List(const Path& folder) {
    // The list is sorted, so of two links to one folder it is always the same that is followed.
    for (const FolderEntry& entry : ListFolder(root_ / folder)) {
      const Path relative = folder / entry.name;
      if (entry.kind != EntryKind::kFolder) {
        files_.push_back({relative, File::Open(root_ / relative)});
      } else if (!entry.is_link || Cover(root_ / relative)) {
        List(relative);
      }
    }
  }

  // Whether the link leads to a folder that is not listed otherwise.
  bool Cover(const Path& link) {
    if (covered_.empty()) covered_.push_back(StoreOf(root_).RealPath(root_));
    const Path target = StoreOf(link).RealPath(link);
    for (const Path& covered : covered_) {
      if (LiesWithin(target, covered)) return false;
    }
    if (LiesWithin(covered_.front(), target)) {
      ThrowArtifactError(link, "it links to a folder above the one to be digested");
    }
    covered_.push_back(target);
    return true;
  }

  const Path& root_;
  std::vector<Path> covered_;
  std::vector<TreeFile> files_;
};

}  // namespace
}  // namespace detail

std::map<std::string, std::string> TreeDigests(const Path& directory) {
  if (directory.empty()) detail::ThrowArtifactError(directory, "does not exist");
  std::vector<detail::TreeFile> files = detail::TreeWalk(detail::Pinned(directory)).files();
  if (files.empty()) detail::ThrowArtifactError(directory, "it holds no files to digest");
  // One file is hashed by one thread, so the largest start first.
  std::stable_sort(files.begin(), files.end(), [](const auto& left, const auto& right) {
    return left.file->size() > right.file->size();
  });
  std::vector<std::string> digests(files.size());
  detail::ParallelFor(files.size(), [&](std::size_t i, int) {
    digests[i] = FileSha256(directory / files[i].relative);
  });

  std::map<std::string, std::string> by_path;
  for (std::size_t i = 0; i < files.size(); ++i) {
    files[i].file->RequireUnchanged();  // The digests are of one state of the tree.
    by_path.emplace(files[i].relative.generic_string(), std::move(digests[i]));
  }
  return by_path;
}

}  // namespace ckptest

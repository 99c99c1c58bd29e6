#include <algorithm>
#include <filesystem>
#include <string>
#include <system_error>
#include <vector>

#include "ckptest/bundle.h"
#include "ckptest/digest.h"
#include "io/file.h"
#include "io/parallel.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

struct TreeFile {
  Path relative;
  std::int64_t size = 0;
};

bool LiesWithin(const Path& inner, const Path& outer) {
  return std::mismatch(outer.begin(), outer.end(), inner.begin(), inner.end()).first == outer.end();
}

class TreeWalk {
 public:
  explicit TreeWalk(const Path& root) : root_(root), covered_{std::filesystem::canonical(root)} {
    List({});
  }

  std::vector<TreeFile> files() && { return std::move(files_); }

 private:
  void List(const Path& folder) {
    // Sorted, so that of two links to one folder it is always the same that is followed.
    std::vector<std::filesystem::directory_entry> entries(
        std::filesystem::directory_iterator(root_ / folder), {});
    std::sort(entries.begin(), entries.end());
    for (const auto& entry : entries) {
      const Path relative = folder / entry.path().filename();
      if (!entry.is_directory()) {
        files_.push_back({relative, File::Open(entry.path())->size()});
      } else if (!entry.is_symlink() || Cover(entry.path())) {
        List(relative);
      }
    }
  }

  // Whether the link leads to a folder that is not listed otherwise.
  bool Cover(const Path& link) {
    const Path target = std::filesystem::canonical(link);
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

std::vector<TreeFile> FilesUnder(const Path& directory) {
  try {
    return TreeWalk(directory).files();
  } catch (const std::filesystem::filesystem_error& error) {
    ThrowArtifactError(error.path1().empty() ? directory : error.path1(),
                       Cat("it cannot be listed: ", error.code().message()));
  }
}

}  // namespace
}  // namespace detail

std::map<std::string, std::string> TreeDigests(const Path& directory) {
  std::vector<detail::TreeFile> files = detail::FilesUnder(directory);
  if (files.empty()) detail::ThrowArtifactError(directory, "it holds no files to digest");
  // One file is hashed by one thread, so the largest start first.
  std::stable_sort(files.begin(), files.end(),
                   [](const auto& left, const auto& right) { return left.size > right.size; });
  std::vector<std::string> digests(files.size());
  detail::ParallelFor(files.size(), [&](std::size_t i, int) {
    digests[i] = FileSha256(directory / files[i].relative);
  });

  std::map<std::string, std::string> by_path;
  for (std::size_t i = 0; i < files.size(); ++i) {
    by_path.emplace(files[i].relative.generic_string(), std::move(digests[i]));
  }
  return by_path;
}

}  // namespace ckptest

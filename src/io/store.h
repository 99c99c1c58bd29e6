// Where inputs lie. A store opens files, lists folders and says what is at a path, and nothing
// above io/ does any of that by itself:
//
//   for (const std::string& name : ListFileNames(folder)) Read(*File::Open(folder / name));
//
// A question that cannot be answered (no permission, no descriptors, a failing disk) throws
// IoError. It is never answered with "absent" or with an empty list.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "io/file.h"

namespace ckptest::detail {

// Links are followed. kOther is there but cannot be read, like a dangling link or a pipe, and
// File::Open says why.
enum class EntryKind : std::uint8_t { kAbsent, kFile, kFolder, kOther };

struct FolderEntry {
  std::string name;
  EntryKind kind = EntryKind::kOther;  // Also of a link whose target is out of reach.
  bool is_link = false;
};

// A back end. It is called from several threads at once.
class Store {
 public:
  virtual ~Store() = default;

  virtual FilePtr Open(const std::filesystem::path& path) const = 0;
  virtual EntryKind KindOf(const std::filesystem::path& path) const = 0;

  // Sorted by name. Throws ArtifactError if `folder` is absent or no folder.
  virtual std::vector<FolderEntry> List(const std::filesystem::path& folder) const = 0;

  // The one spelling, without links, that all paths to an existing entry share.
  virtual std::filesystem::path RealPath(const std::filesystem::path& path) const = 0;

  // False for a plain web server, which only answers for the files that it is asked for by name.
  virtual bool CanList() const { return true; }
};

// The back end that serves `path`. The functions below, and File::Open, ask it.
const Store& StoreOf(const std::filesystem::path& path);

// A user's path in the form from which to take its name and its neighbours. A local one stays as it
// is. A URL names the commit that its revision stands for, and has no query and no password.
std::filesystem::path Pinned(const std::filesystem::path& path);

bool IsAbsent(const std::filesystem::path& path);
bool IsFile(const std::filesystem::path& path);
bool IsFolder(const std::filesystem::path& path);

// An empty `folder` is the working directory, as the parent of "model.gguf" is.
std::vector<FolderEntry> ListFolder(const std::filesystem::path& folder);
std::vector<std::string> ListFileNames(const std::filesystem::path& folder);  // All but folders.

}  // namespace ckptest::detail

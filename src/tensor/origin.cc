#include "tensor/origin.h"

namespace ckptest::detail {

std::vector<std::filesystem::path> Artifact::Paths() const {
  std::vector<std::filesystem::path> paths = {path};
  for (const auto* list : {&files, &side_files}) {
    for (const FilePtr& file : *list) paths.push_back(file->path());
  }
  return paths;
}

void Artifact::RequireCurrent() const {
  for (const FilePtr& file : side_files) file->RequireUnchanged();
  for (const FilePtr& file : files) file->RequireUnchanged();
  if (failed_listing) std::rethrow_exception(failed_listing);
}

}  // namespace ckptest::detail

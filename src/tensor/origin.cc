#include "tensor/origin.h"

namespace ckptest::detail {

void Artifact::RequireCurrent() const {
  for (const FilePtr& file : side_files) file->RequireUnchanged();
  for (const FilePtr& file : files) file->RequireUnchanged();
  if (failed_listing) std::rethrow_exception(failed_listing);
}

}  // namespace ckptest::detail

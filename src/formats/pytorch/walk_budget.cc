#include "formats/pytorch/walk_budget.h"

#include "io/file.h"
#include "text/text.h"

namespace ckptest::detail {

void WalkBudget::Refuse() const {
  RequireBoundedExpansion(path_, "following the pickle's shared references", spent_, own_bytes_,
                          options_);
  ThrowArtifactError(
      path_,
      Cat("with its shared references followed, the pickle describes more than ", ByteSize(cap_),
          " of names and values; if the file is sound, raise "
          "OpenOptions::max_header_bytes, and perhaps max_expansion"));
}

}  // namespace ckptest::detail

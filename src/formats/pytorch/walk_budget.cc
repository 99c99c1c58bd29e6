#include "formats/pytorch/walk_budget.h"

#include "formats/limits.h"
#include "text/text.h"

namespace ckptest::detail {

void WalkBudget::Refuse() const {
  RequireBoundedExpansion(path_, "following the pickle's shared references", spent_, own_bytes_,
                          options_);
  ThrowOverLimit(path_,
                 Cat("with its shared references followed, the pickle describes more than ",
                     ByteSize(cap_), " of names and values"),
                 kMaxHeaderBytes, &kMaxExpansion);
}

}  // namespace ckptest::detail

// A file of the right size in which some of the data was never written.
#include <optional>
#include <string>

#include "diagnosis/causes.h"

namespace ckptest::detail {

void TryZeroed(Inquiry& inquiry) {
  if (inquiry.all_zero()) {
    const std::string where = FileRangeText(inquiry.suspect().actual, {0, inquiry.size()});
    inquiry.Propose({{Cause::kZeroed, "the whole tensor is zeroed" + where}});
  } else if (const std::optional<DamagedRun>& run = inquiry.Run(); run && run->zeroed()) {
    inquiry.Propose(Cause::kZeroed, "zeroed", *run);
  }
}

}  // namespace ckptest::detail

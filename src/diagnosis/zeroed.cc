// A file of the right size in which some of the data was never written.
#include "diagnosis/causes.h"
#include "text/text.h"

namespace ckptest::detail {

std::optional<Diagnosis> FindAllZeroed(Inquiry& inquiry) {
  if (!inquiry.sums().finite() || inquiry.sums().actual_squares != 0) return std::nullopt;
  const Tensor& actual = inquiry.suspect().actual;
  return Diagnosis{Cause::kZeroed,
                   Cat("the whole tensor is zeroed", FileRangeText(actual, {0, inquiry.size()}))};
}

std::optional<Diagnosis> FindZeroedRun(Inquiry& inquiry) {
  const std::optional<DamagedRun>& run = inquiry.Run();
  if (!run || !run->zeroed()) return std::nullopt;
  return Diagnosis{Cause::kZeroed, RunText("zeroed", inquiry.suspect().actual, *run)};
}

}  // namespace ckptest::detail

// Each cause is a file with one function, and a row of this table. The function rules its cause out
// as cheaply as it can, and otherwise undoes it on a sample and passes that to Inquiry::Conclude.
#pragma once

#include <string_view>

#include "ckptest/diagnosis.h"
#include "diagnosis/inquiry.h"

namespace ckptest::detail {

void TryReinterpreted(Inquiry& inquiry);
void TryNarrowed(Inquiry& inquiry);
void TryClamped(Inquiry& inquiry);
void TryTransposed(Inquiry& inquiry);
void TryRopePermuted(Inquiry& inquiry);
void TryRowsRegrouped(Inquiry& inquiry);
void TryShifted(Inquiry& inquiry);
void TryScaled(Inquiry& inquiry);
void TryZeroed(Inquiry& inquiry);
void TryLocalDamage(Inquiry& inquiry);
void TrySwapped(Inquiry& inquiry);

struct CauseRow {
  Cause cause;
  std::string_view name;
  void (*attempt)(Inquiry& inquiry);
};

// The cause that leaves the least error wins, and of equals the first. So those that need no fitted
// number come first, and a swap, which needs the other tensors, comes last.
inline constexpr CauseRow kCauses[] = {
    {Cause::kReinterpreted, "reinterpreted", TryReinterpreted},
    {Cause::kNarrowed, "narrowed", TryNarrowed},
    {Cause::kClamped, "clamped", TryClamped},
    {Cause::kTransposed, "transposed", TryTransposed},
    {Cause::kRopePermuted, "rope-permuted", TryRopePermuted},
    {Cause::kRowsRegrouped, "rows-regrouped", TryRowsRegrouped},
    {Cause::kShifted, "shifted", TryShifted},
    {Cause::kScaled, "scaled", TryScaled},
    {Cause::kZeroed, "zeroed", TryZeroed},
    {Cause::kLocalDamage, "local-damage", TryLocalDamage},
    {Cause::kSwapped, "swapped", TrySwapped},
};

}  // namespace ckptest::detail

// One function, in one file, for each cause. It rules the cause out as cheaply as it can, and gives
// a diagnosis only once that is verified. To add one, declare it here and list it in diagnose.cc.
#pragma once

#include <optional>

#include "ckptest/diagnosis.h"
#include "diagnosis/inquiry.h"

namespace ckptest::detail {

std::optional<Diagnosis> FindAllZeroed(Inquiry& inquiry);
std::optional<Diagnosis> FindReinterpreted(Inquiry& inquiry);
std::optional<Diagnosis> FindNarrowed(Inquiry& inquiry);
std::optional<Diagnosis> FindShifted(Inquiry& inquiry);
std::optional<Diagnosis> FindScaled(Inquiry& inquiry);
std::optional<Diagnosis> FindTransposed(Inquiry& inquiry);  // The only one for misshapen pairs.
std::optional<Diagnosis> FindRopePermuted(Inquiry& inquiry);
std::optional<Diagnosis> FindRowsRegrouped(Inquiry& inquiry);
std::optional<Diagnosis> FindScaledRows(Inquiry& inquiry);
std::optional<Diagnosis> FindZeroedRun(Inquiry& inquiry);
std::optional<Diagnosis> FindLocalDamage(Inquiry& inquiry);
std::optional<Diagnosis> FindSwapped(Inquiry& inquiry);

}  // namespace ckptest::detail

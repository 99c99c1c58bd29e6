// Verdicts on two checkpoints or two tensors, and the wording of distances.
#pragma once

#include <string>
#include <vector>

#include "checks/verdict.h"
#include "ckptest/checkpoint.h"
#include "ckptest/tolerance.h"
#include "measure/comparison.h"
#include "text/findings.h"

namespace ckptest::detail {

// What is asked of each pair of tensors.
enum class Demand { kNear, kIdentical, kCastEqual, kChanged };

// Reads both sides once. Only Demand::kNear takes a tolerance.
Verdict JudgeComparison(Demand demand, const Checkpoint& actual, const Checkpoint& reference,
                        const ToleranceFor& tolerance_for = {});
Verdict JudgeComparison(Demand demand, const Tensor& actual, const Tensor& reference,
                        const ToleranceFor& tolerance_for = {});

// The same for a caller that has run CompareTensors itself, and wants the figures too.
Verdict JudgeCompared(Demand demand, const Checkpoint& actual, const Checkpoint& reference,
                      std::vector<ComparedTensor> tensors);

// "relerr <= 0.1, cos >= 0.995"
std::string BoundsText(const Tolerance& tolerance);

// "each row: relerr <= 0.1"
std::string ToleranceText(const Tolerance& tolerance);

// "relerr 0.41 > 0.1, cos 0.9992": relerr and cos, each beside the bound that it breaks.
std::string DistanceText(const Distance& distance, const Tolerance& tolerance = {});

// A short name for a reference in a description: its path, or its size.
std::string ReferenceText(const Checkpoint& checkpoint);

}  // namespace ckptest::detail

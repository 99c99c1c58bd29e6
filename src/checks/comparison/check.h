// The checks that hold a checkpoint or a tensor against a reference.
#pragma once

#include <memory>
#include <string>

#include "checks/check.h"
#include "checks/comparison/rule.h"
#include "ckptest/checkpoint.h"
#include "ckptest/tolerance.h"
#include "measure/comparison.h"

namespace ckptest::detail {

// Only Demand::kNear takes a tolerance, and `bounds` says what it is.
Check ComparisonCheck(Demand demand, Checkpoint reference, ToleranceFor tolerance_for = {},
                      std::string_view bounds = {});

// The same for two tensors. The Check has the words alone.
Check TensorComparisonWords(Demand demand, const Tensor& reference, std::string_view bounds = {});
Verdict JudgeComparison(Demand demand, const Tensor& actual, const Tensor& reference,
                        const ToleranceFor& tolerance_for = {});

// Whether to measure only what the verdict needs, or every figure of every tensor, for a report.
enum class Figures { kForVerdict, kAll };

class ComparisonInspection final : public Inspection {
 public:
  ComparisonInspection(const Checkpoint& actual, Demand demand, const Checkpoint& reference,
                       const ToleranceFor& tolerance_for, Figures figures);

  void Plan(const PassEntry& entry, Jobs& jobs) override { comparer_.Plan(entry, jobs); }
  Verdict Conclude() override;

  // Once it has concluded.
  const std::shared_ptr<const JudgedComparison>& judged() const { return judged_; }

  std::string ExtrasText() const;  // To follow a headline. Empty if none was left out.

 private:
  Demand demand_;
  Checkpoint actual_;
  Checkpoint reference_;
  Comparer comparer_;
  std::shared_ptr<const JudgedComparison> judged_;
};

// "; the furthest, fc.weight, has relerr 0.01, cos 1", to follow the headline of a pass.
std::string FurthestText(const std::vector<ComparedTensor>& tensors);

// A short name for a reference in a description: its path, or its size.
std::string ReferenceText(const Checkpoint& checkpoint);

}  // namespace ckptest::detail

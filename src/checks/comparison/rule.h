// Which compared tensors pass, and how those that fail are ranked.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "measure/bounds.h"
#include "measure/comparison.h"
#include "text/name_fixes.h"

namespace ckptest::detail {

// What is asked of each pair of tensors.
enum class Demand { kNear, kIdentical, kCastEqual, kChanged };

struct JudgedComparison {
  JudgedComparison(Demand asked, Checkpoint actual_side, Checkpoint reference_side,
                   std::vector<ComparedTensor> compared);

  Demand demand;
  Checkpoint actual;
  Checkpoint reference;
  std::vector<ComparedTensor> tensors;
  std::vector<Pool> pools;  // Those that fail.
  std::vector<bool> fails;  // For each tensor: by itself, or as a member of one of those pools.
  std::size_t failing = 0;

  // Of a comparable tensor. The higher, the worse; never NaN.
  double SeverityOf(const ComparedTensor& tensor) const;

  PairedNames Names() const;

  // "3 of 8 tensors fail", "all 8 tensors are near"
  std::string Headline() const;
};

}  // namespace ckptest::detail

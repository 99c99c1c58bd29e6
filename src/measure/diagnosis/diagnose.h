// Diagnosis as failure messages use it.
#pragma once

#include <optional>
#include <string>

#include "ckptest/checkpoint.h"
#include "ckptest/diagnosis.h"
#include "measure/pair_sums.h"

namespace ckptest::detail {

// A tensor that failed a comparison. Its shape may differ from the reference's.
struct Suspect {
  Tensor actual;
  Tensor reference;
  // Of the whole pair, if the comparison measured them. They rule out most causes with no read.
  std::optional<PairSums> sums = {};
  // The checkpoints around the pair, if there are any: a swap needs the other tensors.
  std::optional<Checkpoint> all_actual = {};
  std::optional<Checkpoint> all_reference = {};
  std::string name = {};
};

Diagnosis DiagnoseSuspect(const Suspect& suspect);

}  // namespace ckptest::detail

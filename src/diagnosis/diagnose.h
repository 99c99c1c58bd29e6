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
  // If the comparison measured them; they rule out most causes with no read. They may leave out
  // chunks with equal bytes.
  std::optional<PairSums> sums = {};
  // The checkpoints around the pair, if there are any: a swap needs the other tensors.
  std::optional<Checkpoint> all_actual = {};
  std::optional<Checkpoint> all_reference = {};
  std::string name = {};
};

Diagnosis DiagnoseSuspect(const Suspect& suspect);

}  // namespace ckptest::detail

// Whether a converted or quantised model is still its source:
//
//   EXPECT_THAT(Checkpoint::Open("tuned.Q4_K_M.gguf"), IsRoundedFrom(Checkpoint::Open("tuned/")));
#pragma once

#include <string>
#include <vector>

#include "ckptest/matchers/types.h"
#include "ckptest/options.h"

namespace ckptest {

struct FidelityOptions {
  NameTheFields _ = {};
  double slack = 1;  // Multiplies the bound of each quantised type.
  std::vector<std::string> ignore =
      {};  // Globs for tensors (either side's names) and for settings.
};

// Each quantised value is the one nearest to the source's, given its block's own scales, and each
// plain one is a cast of the source's. This tells a model from its fine-tune, under noise many
// times their distance. docs/rounding.md gives the method and the limits.
//
// Nothing can be told of the lattice types (IQ1 to IQ3), or after GPTQ, AWQ or SmoothQuant. A pass
// counts such tensors. Throws UsageError if the subject has no other quantised ones.
[[nodiscard]] CheckpointMatcher IsRoundedFrom(Checkpoint source, FidelityOptions options = {});

}  // namespace ckptest

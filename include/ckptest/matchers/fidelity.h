// Whether a converted, quantised or merged model is still its source, and is what it says it is:
//
//   const Checkpoint quant = Checkpoint::Open("model.Q4_K_M.gguf");
//   EXPECT_THAT(quant, IsFaithfulTo(Checkpoint::Open("model/")));
//   EXPECT_THAT(quant, AgreesWithItsConfig());
#pragma once

#include <string>
#include <vector>

#include "ckptest/matchers/types.h"
#include "ckptest/options.h"

namespace ckptest {

struct FidelityOptions {
  NameTheFields _ = {};
  double slack = 1;  // Multiplies the bound of each quantised type.
  // Globs for tensors (either side's names) and for settings.
  std::vector<std::string> ignore = {};
  // Under 1, only this share of each large matrix is read. The description and every result say so.
  double sample = 1;
};

// The subject is `source`, converted or quantised, and nothing else happened to it. It needs no
// layout, scheme or tolerance. The two have the same weights by name, each tensor is within the
// error of its own encoding, and their settings and tokenizers agree. A pass says what it forgave
// and what it could not compare. docs/reference/fidelity.md has the rules.
//
// Throws ArtifactError for an architecture or a scheme that is unknown, and for rotated weights.
[[nodiscard]] CheckpointMatcher IsFaithfulTo(Checkpoint source, FidelityOptions options = {});

// Each quantised value is the one nearest to the source's, given its block's own scales, and each
// plain one is a cast of the source's. This tells a model from its fine-tune, under noise many
// times their distance. docs/reference/fidelity.md gives the method and the limits.
//
// Nothing can be told of the lattice types (IQ1 to IQ3), or after GPTQ, AWQ or SmoothQuant. A pass
// counts such tensors. Throws UsageError if they are the only quantised ones.
[[nodiscard]] CheckpointMatcher IsRoundedFrom(Checkpoint source, FidelityOptions options = {});

// The tensors fit config.json, adapter_config.json and the tokenizer beside them, or the GGUF's own
// keys: layers, experts, widths, head counts, the tie, token ids, quantisation, an adapter's ranks.
// It judges the whole files behind a view, from their headers. Only a head that is stored although
// it is tied has a few rows read.
//
// Throws UsageError if there is nothing to hold the tensors against, as for one shard, or an
// optimizer's file in a model's folder.
[[nodiscard]] CheckpointMatcher AgreesWithItsConfig();

}  // namespace ckptest

// Whether a model is what it says that it is:
//
//   EXPECT_THAT(Checkpoint::Open("release/"), AgreesWithItsConfig());
#pragma once

#include "ckptest/matchers/types.h"

namespace ckptest {

// The tensors fit config.json, adapter_config.json and the tokenizer beside them, or the GGUF's own
// keys: layers, experts, widths, head counts, the tie, token ids, quantisation, an adapter's ranks.
// It judges the whole files behind a view, from their headers. Only a head that is stored although
// it is tied has a few rows read.
//
// Throws UsageError if there is nothing to hold the tensors against, as for one shard, or an
// optimizer's file in a model's folder.
[[nodiscard]] CheckpointMatcher AgreesWithItsConfig();

}  // namespace ckptest

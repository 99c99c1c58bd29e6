// The part of CompareSettings that is about tokens, special ids and chat templates.
#pragma once

#include <cstdint>

#include "checks/fidelity/settings_ledger.h"
#include "models/config/tokenizer.h"

namespace ckptest::detail {

struct TokenizerSide {
  TokenizerDescription tokenizer;
  bool is_gguf = false;
  std::int64_t vocab_size = 0;  // A config's, if it has one. The converter drops ids beyond it.
};

void CompareTokenizers(const TokenizerSide& subject, const TokenizerSide& source,
                       SettingsLedger& ledger);

}  // namespace ckptest::detail

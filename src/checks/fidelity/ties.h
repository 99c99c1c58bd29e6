// The tie between a model's head and its embedding, which a loader makes if the configuration says
// so, whatever is stored.
#pragma once

#include "checks/fidelity/settings_ledger.h"
#include "ckptest/checkpoint.h"
#include "models/config/settings.h"

namespace ckptest::detail {

// Headers cannot tell a stored copy, which many published models have, from a head of its own. So
// a few rows are read.
bool LooksLikeCopy(const Tensor& head, const Tensor& embedding);

// The two may state the tie differently, as long as a loader ends up with the same head.
// The settings are as ModelSettingsIn gives them.
void CompareTies(const Checkpoint& subject, const Settings& ours, const Checkpoint& source,
                 const Settings& theirs, SettingsLedger& ledger);

}  // namespace ckptest::detail

// The settings of a LoRA whose merge is not the base plus the product of its factors.
#pragma once

#include "models/config/settings.h"

namespace ckptest::detail {

// Throws ArtifactError, which names the setting and says why it cannot be followed.
void RequireMergeable(const Settings& adapter_config);

}  // namespace ckptest::detail

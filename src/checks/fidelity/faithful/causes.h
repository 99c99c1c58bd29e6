// The causes that only a quantised model can have. Each is named only if undoing it makes the
// tensor pass.
#pragma once

#include <string>

#include "checks/fidelity/pairing.h"

namespace ckptest::detail {

// These give "likely cause: ...", or nothing. They read the tensors.
std::string WrongZeroPointText(const Counterpart& pair, double slack);
std::string HalfOfFoldText(const Counterpart& pair, double slack);

// Throws ArtifactError if the configuration says that the weights were rotated, and the source's
// does not say the same.
void RequireUnrotated(const Checkpoint& subject, const Checkpoint& source);

}  // namespace ckptest::detail

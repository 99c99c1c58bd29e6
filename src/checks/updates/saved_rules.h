// What a saved group's settings and a parameter's state mean. Every field must be understood, since
// one that is not may change the step.
#pragma once

#include <string>

#include "checks/updates/rules.h"
#include "checks/updates/saved_state.h"

namespace ckptest::detail {

// Both throw an ArtifactError that names `path` and `owner` ("group 1"), and says what is needed.
StepRule StepRuleOf(SavedFields settings, const Path& path, const std::string& owner);
ParameterState StateOf(const StepRule& rule, SavedFields state, const Path& path,
                       const std::string& owner);

}  // namespace ckptest::detail

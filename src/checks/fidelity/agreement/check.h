// The check behind AgreesWithItsConfig. docs/reference/fidelity.md has its rules.
#pragma once

#include <string>

#include "checks/check.h"
#include "ckptest/error.h"

namespace ckptest::detail {

Check AgreementCheck();

// What the check throws if no configuration describes the tensors. The command goes on without it.
struct NothingToAgree : UsageError {
  explicit NothingToAgree(std::string why);

  std::string reason;  // "there is no config.json beside it"
};

}  // namespace ckptest::detail

// The check behind IsFaithfulTo.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "checks/check.h"
#include "checks/fidelity/faithful/report.h"
#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// `slack` and `ignore` are those of FidelityOptions. Throws UsageError if `slack` is not positive.
// `concluded` is given every figure behind each verdict.
Check FaithfulCheck(const Checkpoint& source, double slack, std::vector<std::string> ignore,
                    std::function<void(std::shared_ptr<const FaithfulReport>)> concluded = {});

}  // namespace ckptest::detail

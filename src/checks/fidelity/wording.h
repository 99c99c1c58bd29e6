// What IsFaithfulTo and IsRoundedFrom word alike.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "checks/check.h"
#include "ckptest/checkpoint.h"

namespace ckptest::detail {

// A check with its words alone: "is faithful to model/, with a slack of 2". Throws UsageError if
// `slack` is not positive.
Check FidelityWords(std::string name, std::string_view relation, const Checkpoint& source,
                    double slack, const std::vector<std::string>& ignore);

// "Q4_K[576,1536]", "mlx-4[576,1536]"
std::string EncodedTypeText(const Tensor& tensor);

}  // namespace ckptest::detail

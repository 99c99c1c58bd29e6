// AWQ and SmoothQuant multiply the columns of a matrix by factors that they do not save, and divide
// what feeds it, a norm or the rows of another matrix, by the same. That changes no output, so it
// is faithful if both halves are there.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "checks/fidelity/faithful/assessment.h"

namespace ckptest::detail {

struct AssessedPair {
  Counterpart pair;
  Assessment assessment;
};

// "model.layers.7." for a tensor of that layer. Empty for one outside the layers.
std::string_view LayerOfName(std::string_view name);

// What the configuration says about which folds leave a layer's output alone.
struct FoldRules {
  std::vector<double> norm_offsets = {0, 1};  // A norm multiplies by one of these plus its weight.
  std::int64_t head_size = 0;                 // 0 if it is not known.
};

FoldRules FoldRulesOf(const Checkpoint& subject, const Checkpoint& source);

// Finds the folds among the tensors of one layer. It multiplies their sources as the quantiser did,
// and assesses them again. Returns how many folds it found.
int SeeThroughFolds(std::vector<AssessedPair>& layer, const FoldRules& rules, double slack,
                    double sample);

}  // namespace ckptest::detail

// Holding a distance against a tolerance.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "ckptest/compare.h"
#include "ckptest/tolerance.h"
#include "measure/pair_sums.h"

namespace ckptest::detail {

// Throws UsageError for a tolerance with no bound, or with one that nothing can meet or break.
void Validate(const Tolerance& tolerance);

// Throws UsageError if it is given, and is negative or not finite.
void RequireErrorBound(const char* name, const std::optional<double>& bound);

// Validates `tolerance` now, and gives it for every tensor.
ToleranceFor ForEveryTensor(const Tolerance& tolerance);

bool IsWithin(const Distance& distance, const Tolerance& tolerance);

// The largest ratio of an error to its bound, by which offenders are ranked. Never NaN.
double Excess(const Distance& distance, const Tolerance& tolerance);

// Tensors that share a tolerance over Over::kAll, and are judged as one vector.
struct Pool {
  Tolerance tolerance;
  PairSums sums;
  std::vector<std::size_t> members;
};

// Each of the tensors has a `tolerance` and `sums`.
template <class Measured>
std::vector<Pool> FailingPools(const std::vector<Measured>& tensors) {
  using Bound = std::optional<double>;
  std::map<std::tuple<Bound, Bound, Bound>, Pool> pools;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Tolerance& tolerance = std::invoke(&Measured::tolerance, tensors[i]);
    if (tolerance.over != Over::kAll) continue;
    Pool& pool = pools[{tolerance.relerr, tolerance.cos, tolerance.max_abs}];
    pool.tolerance = tolerance;
    pool.sums.Merge(tensors[i].sums);
    pool.members.push_back(i);
  }
  std::vector<Pool> failing;
  for (auto& [bounds, pool] : pools) {
    if (!IsWithin(pool.sums.distance(), pool.tolerance)) failing.push_back(std::move(pool));
  }
  return failing;
}

}  // namespace ckptest::detail

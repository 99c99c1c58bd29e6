#include "checks/lock/lock_estimates.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "checks/comparison/check.h"
#include "dtypes/type_text.h"
#include "measure/bounds.h"
#include "tensor/data.h"
#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// Looking for a cause reads the tensor twice more.
constexpr int kLockOffendersToDiagnose = 3;

// As in Diagnose: undoing a cause must remove most of the error, and leave cos at 0.9 or more.
std::optional<std::string> ConfirmedBySketch(std::string_view cause, const Sketch& undone,
                                             const Sketch& locked, double relerr_before) {
  const Distance left = EstimatedDistance(EstimatePair(undone, locked));
  if (!(left.cos >= 0.9 && left.relerr < relerr_before / 3)) return std::nullopt;
  return Cat(cause, "; undone, estimated relerr is ", Figure(left.relerr, 2));
}

std::optional<std::string> ScaledSinceLock(Sketch sketch, const LockOffender& offender,
                                           const Distance& distance) {
  const Sketch& locked = offender.pair.locked->sketch;
  const float sign = distance.cos < 0 ? -1 : 1;
  const auto factor = static_cast<double>(sign * sketch.full_norm() / locked.full_norm());
  sketch.norm = locked.norm;
  sketch.exponent = locked.exponent;
  for (float& bucket : sketch.buckets) bucket *= sign;
  return ConfirmedBySketch("scaled by " + FigureBeside(factor, 1), sketch, locked, distance.relerr);
}

std::optional<std::string> SwappedSinceLock(const Sketch& sketch, const LockOffender& offender,
                                            const LockData& lock, double relerr) {
  std::size_t nearest = 0;
  double least = std::numeric_limits<double>::infinity();
  for (std::size_t i = 0; i < lock.names.size(); ++i) {
    if (lock.tensors[i]->shape != offender.pair.shape) continue;
    const double error = EstimatedDistance(EstimatePair(sketch, lock.tensors[i]->sketch)).relerr;
    if (error < least) {
      least = error;
      nearest = i;
    }
  }
  // Vectors, such as the weights of norms, are often alike by nature.
  if (!(least < (offender.pair.shape.size() < 2 ? kSketchResolution : relerr))) return std::nullopt;
  return ConfirmedBySketch("it holds what was locked as " + NameText(lock.names[nearest]), sketch,
                           lock.tensors[nearest]->sketch, relerr);
}

std::optional<std::string> TransposedSinceLock(const Tensor& tensor, const LockedTensor& locked,
                                               double relerr) {
  if (tensor.shape().size() < 2 || tensor.Transposed().shape() != locked.shape) return std::nullopt;
  return ConfirmedBySketch("transposed", SketchOf(tensor.Transposed()), locked.sketch, relerr);
}

std::optional<std::string> CauseSinceLock(const Tensor& tensor, const LockOffender& offender,
                                          const LockData& lock) {
  const LockedTensor& locked = *offender.pair.locked;
  if (!offender.sums.finite() || locked.sketch.norm == 0) return std::nullopt;
  if (!offender.pair.same_shape()) {
    return DataOf(tensor).bytes ? TransposedSinceLock(tensor, locked, 1) : std::nullopt;
  }
  if (offender.sums.actual_squares == 0) return "every value is zero";
  const Distance distance = EstimatedDistance(offender.sums);
  if (distance.relerr < 10 * kSketchResolution) return std::nullopt;

  const Sketch sketch = SketchOf(tensor);
  if (auto cause = SwappedSinceLock(sketch, offender, lock, distance.relerr)) return cause;
  if (auto cause = ScaledSinceLock(sketch, offender, distance)) return cause;
  return TransposedSinceLock(tensor, locked, distance.relerr);
}

bool HasLockBound(const Tolerance& tolerance) { return tolerance.relerr || tolerance.cos; }

Finding LockFinding(const LockOffender& offender) {
  const LockedPair& pair = offender.pair;
  const std::string type = TypeText(pair.dtype, pair.shape);
  if (!pair.same_shape()) {
    return {pair.name, Cat(type, ", locked as ", TypeText(pair.locked->dtype, pair.locked->shape)),
            std::numeric_limits<double>::infinity()};
  }
  const Distance distance = EstimatedDistance(offender.sums);
  const std::string estimate = EstimateText(offender.sums, offender.tolerance);
  if (HasLockBound(offender.tolerance)) {
    return {pair.name, Cat(type, ": ", estimate), Excess(distance, offender.tolerance)};
  }
  const std::string change = pair.dtype == pair.locked->dtype
                                 ? " has other bytes"
                                 : Cat(", locked as ", Name(pair.locked->dtype));
  return {pair.name,
          Cat(type, change, ": ",
              distance.relerr < kSketchResolution
                  ? "estimated relerr below " + Figure(kSketchResolution)
                  : estimate),
          distance.relerr};
}

}  // namespace

std::string EstimateText(const PairSums& sums, const Tolerance& tolerance) {
  if (sums.finite()) return "estimated " + DistanceText(EstimatedDistance(sums), tolerance);
  return Cat(Count(sums.actual_nonfinite, "non-finite value"), ", and ",
             sums.reference_nonfinite == 0 ? "none" : Count(sums.reference_nonfinite),
             " when it was locked");
}

std::string ListLockOffenders(const Checkpoint& actual, const Lock& lock,
                              std::span<const LockOffender> offenders) {
  std::vector<Finding> findings;
  for (const LockOffender& offender : offenders) findings.push_back(LockFinding(offender));

  int diagnosed = 0;
  const auto elaborate = [&](std::size_t i) -> std::vector<std::string> {
    if (++diagnosed > kLockOffendersToDiagnose) return {};
    const std::optional<std::string> cause =
        CauseSinceLock(actual.at(offenders[i].pair.name), offenders[i], DataOf(lock));
    if (!cause) return {};
    return {"likely cause: " + *cause};
  };
  return ListFindings(findings, {.elaborate = elaborate});
}

}  // namespace ckptest::detail

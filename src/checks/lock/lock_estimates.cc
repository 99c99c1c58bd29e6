#include "checks/lock/lock_estimates.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "checks/comparison/pair_text.h"
#include "ckptest/summary.h"
#include "diagnosis/confirmation.h"
#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "measure/bounds.h"
#include "models/schemes/packed_data.h"
#include "tensor/data.h"
#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// Looking for a cause reads the tensor up to three times more.
constexpr int kLockOffendersToDiagnose = 3;

// Tries causes on sketches, and keeps the confirmed one that leaves the least error.
class SketchInquiry {
 public:
  // `before` is how far the tensor is from its lock.
  SketchInquiry(const Tensor& tensor, const LockedTensor& locked, const PairSums& before)
      : tensor_(tensor), locked_(locked), locked_sketch_(locked.sketch()), before_(before) {}

  void TryTransposed() {
    if (tensor_.shape().size() < 2 || tensor_.Transposed().shape() != locked_.shape) return;
    if (cause_ && relerr_left_ < kSketchResolution) return;  // Spares a read.
    Conclude("transposed", EstimatePair(SketchOf(tensor_.Transposed()), locked_sketch_));
  }

  void TryScaled(Sketch sketch) {
    const float sign = before_.dot < 0 ? -1 : 1;
    const auto factor = static_cast<double>(sign * sketch.full_norm() / locked_sketch_.full_norm());
    sketch.norm = locked_sketch_.norm;
    sketch.exponent = locked_sketch_.exponent;
    for (float& bucket : sketch.buckets) bucket *= sign;
    const PairSums after = EstimatePair(sketch, locked_sketch_);
    if (!OutweighsDrift(before_, after)) return;
    Conclude("scaled by " + FigureBeside(factor, 1), after, /*fitted=*/1);
  }

  void TrySwapped(const Sketch& sketch, const LockData& lock) {
    // A few small integers, as in a mask or a list of sizes, are often equal by chance.
    const DTypeKind kind = Info(tensor_.dtype()).kind;
    const bool is_whole = kind == DTypeKind::kInteger || kind == DTypeKind::kBool;
    if (tensor_.size() < (is_whole ? 16 : 1) * kFewestValuesToSwap) return;
    std::size_t nearest = 0;
    std::optional<PairSums> least;
    for (std::size_t i = 0; i < lock.names.size(); ++i) {
      if (lock.tensors[i]->shape != locked_.shape) continue;
      const PairSums sums = EstimatePair(sketch, lock.tensors[i]->sketch());
      if (!sums.finite() || (least && sums.diff_squares >= least->diff_squares)) continue;
      least = sums;
      nearest = i;
    }
    if (!least || !Confirms(before_, *least, Freedom())) return;
    // Vectors, such as the weights of norms, are often alike by nature, and so are constants.
    const Shape& shape = locked_.shape;
    const bool is_vector = std::ssize(shape) - std::ranges::count(shape, 1) < 2;
    if (is_vector && least->distance().relerr >= kSketchResolution) return;
    if (const Summary values = Summarize(tensor_); values.min == values.max) return;
    Conclude("it holds what was locked as " + NameText(lock.names[nearest]), *least);
  }

  const std::optional<std::string>& cause() const { return cause_; }

 private:
  std::int64_t Freedom() const { return std::min<std::int64_t>(tensor_.size(), kSketchBuckets); }

  void Conclude(const std::string& what, const PairSums& after, int fitted = 0) {
    if (!Confirms(before_, after, Freedom() - fitted)) return;
    const double relerr = after.distance().relerr;
    // Errors below the resolution are a tie.
    if (cause_ &&
        !LeavesLessError(Square(std::max(relerr, kSketchResolution)), Square(relerr_left_))) {
      return;
    }
    cause_ = Cat(what, "; undone, estimated relerr is ", Figure(relerr, 2));
    relerr_left_ = relerr;
  }

  const Tensor& tensor_;
  const LockedTensor& locked_;
  Sketch locked_sketch_;
  PairSums before_;
  std::optional<std::string> cause_;
  double relerr_left_ = 0;
};

std::optional<std::string> CauseSinceLock(const Tensor& tensor, const LockOffender& offender,
                                          const LockData& lock) {
  const LockedTensor& locked = *offender.pair.locked;
  if (offender.packed_differs || !offender.sums.finite() || !locked.sketches ||
      locked.sketch().norm == 0)
    return std::nullopt;
  if (!offender.pair.same_shape()) {
    // Values in another shape count as absent.
    SketchInquiry inquiry(tensor, locked, EstimatePair({}, locked.sketch()));
    if (DataOf(tensor).bytes) inquiry.TryTransposed();
    return inquiry.cause();
  }
  if (offender.sums.actual_squares == 0) return "every value is zero";
  if (offender.sums.distance().relerr < 10 * kSketchResolution) return std::nullopt;

  const Sketch sketch = SketchOf(tensor);
  SketchInquiry inquiry(tensor, locked, EstimatePair(sketch, locked.sketch()));
  inquiry.TrySwapped(sketch, lock);
  inquiry.TryScaled(sketch);
  inquiry.TryTransposed();
  return inquiry.cause();
}

bool HasLockBound(const Tolerance& tolerance) { return tolerance.relerr || tolerance.cos; }

Finding LockFinding(const LockOffender& offender) {
  const LockedPair& pair = offender.pair;
  const std::string type = TypeText(pair.dtype, pair.shape);
  if (!pair.same_shape()) {
    return {pair.name, Cat(type, ", locked as ", TypeText(pair.locked->dtype, pair.locked->shape)),
            std::numeric_limits<double>::infinity()};
  }
  if (offender.packed_differs) return {pair.name, Cat(type, ": ", kPackedDataDiffers), HUGE_VAL};
  const std::string change = pair.dtype == pair.locked->dtype
                                 ? " has other bytes"
                                 : Cat(", locked as ", Name(pair.locked->dtype));
  if (!pair.locked->sketches) return {pair.name, type + change};
  const Distance distance = offender.sums.distance();
  const std::string estimate = EstimateText(offender.sums, offender.tolerance);
  if (HasLockBound(offender.tolerance)) {
    return {pair.name, Cat(type, ": ", estimate), Excess(distance, offender.tolerance)};
  }
  return {pair.name,
          Cat(type, change, ": ",
              distance.relerr < kSketchResolution
                  ? "estimated relerr below " + Figure(kSketchResolution)
                  : estimate),
          distance.relerr};
}

}  // namespace

std::string EstimateText(const PairSums& sums, const Tolerance& tolerance) {
  if (sums.finite()) return "estimated " + DistanceText(sums.distance(), tolerance);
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

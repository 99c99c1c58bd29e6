#include "checks/lock/check.h"

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "checks/lock/lock_comparison.h"
#include "checks/lock/lock_estimates.h"
#include "measure/bounds.h"
#include "tensor/data.h"
#include "text/errors.h"
#include "text/findings.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// The part of a verdict that all three checks share.
struct LockSchemaCheck {
  std::vector<std::string> missing;
  std::vector<std::string> unexpected;
  std::vector<LockedPair> misshapen;
  std::vector<LockedPair> comparable;

  std::size_t failing() const { return missing.size() + unexpected.size() + misshapen.size(); }
  std::size_t total() const { return failing() + comparable.size(); }

  // The headline, and the names that only one side has.
  std::string Opening(std::size_t more_failing, Voice voice) const {
    return Where(voice) + FailureHeadline(failing() + more_failing, total()) +
           ListMissingAndUnexpected(missing, unexpected, voice);
  }
};

LockSchemaCheck CheckLockSchema(std::string_view what, const Checkpoint& actual, const Lock& lock) {
  RequireTensors(actual, what);
  LockPairing pairing = PairWithLock(actual, lock);
  LockSchemaCheck check = {std::move(pairing.missing), std::move(pairing.unexpected), {}, {}};
  for (LockedPair& pair : pairing.pairs) {
    (pair.same_shape() ? check.comparable : check.misshapen).push_back(std::move(pair));
  }
  return check;
}

void RequireNameInLock(const LockSchemaCheck& check) {
  if (!check.comparable.empty() || !check.misshapen.empty()) return;
  ThrowUsageError(
      [&](Voice voice) { return NoCommonName(check.unexpected, check.missing, voice); });
}

std::string ListWithMisshapen(const Checkpoint& actual, const Lock& lock,
                              const LockSchemaCheck& check, std::vector<LockOffender> offenders) {
  for (const LockedPair& pair : check.misshapen) offenders.push_back({pair, {}, {}});
  return ListLockOffenders(actual, lock, offenders);
}

// Rounding blurs a sketch, so a bound that is finer than that needs the digest to vouch for a pass.
void RefineByDigest(const Checkpoint& actual, LockOffender& tensor) {
  const Distance estimate = EstimatedDistance(tensor.sums);
  const double bound = tensor.tolerance.relerr.value_or(kSketchResolution);
  if (bound >= kSketchResolution || estimate.relerr >= kSketchResolution) return;
  if (const auto exact = MeasureAgainstDigest(actual.at(tensor.pair.name), *tensor.pair.locked)) {
    tensor.sums = *exact;
  } else if (IsWithin(estimate, tensor.tolerance)) {
    ThrowUsageError([&](Voice voice) {
      return Cat(Say(voice, "NearLock", "a lock"), " cannot judge relerr <= ", Figure(bound),
                 " for ", Quoted(tensor.pair.name),
                 ": its bytes differ from the lock's, and a sketch resolves no relerr below ",
                 Figure(kSketchResolution), "; raise the bound, or ",
                 Say(voice, "use MatchesLock", "leave --relerr out"));
    });
  }
}

std::vector<LockOffender> EstimateEachTensor(const Checkpoint& actual,
                                             const std::vector<LockedPair>& pairs,
                                             const ToleranceFor& tolerance_for) {
  std::vector<LockOffender> tensors;
  for (const LockedPair& pair : pairs) {
    tensors.push_back({pair, {}, tolerance_for(pair.name, actual.at(pair.name))});
    ValidateForLock(tensors.back().tolerance);
  }
  const std::vector<PairSums> estimates = EstimateAgainstLock(actual, pairs);
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    tensors[i].sums = estimates[i];
    RefineByDigest(actual, tensors[i]);
  }
  return tensors;
}

// The tensors that share one tolerance of Over::kAll.
struct LockPool {
  Tolerance tolerance;
  PairSums sums;
  std::vector<const LockOffender*> members;
};

struct LockNearness {
  std::vector<LockOffender> offenders;
  std::size_t failing = 0;
  std::string pool_lines;

  void JudgeTensor(const LockOffender& tensor) {
    if (IsWithin(EstimatedDistance(tensor.sums), tensor.tolerance)) return;
    ++failing;
    offenders.push_back(tensor);
  }

  // A pool fails as a whole. Its members that would fail by themselves show where to look.
  void JudgePool(const LockPool& pool) {
    if (IsWithin(EstimatedDistance(pool.sums), pool.tolerance)) return;
    pool_lines += Line(Cat(Count(std::ssize(pool.members), "tensor"),
                           " taken as one: ", EstimateText(pool.sums, pool.tolerance)));
    const std::size_t failing_before = failing;
    for (const LockOffender* member : pool.members) JudgeTensor(*member);
    failing = failing_before + pool.members.size();
  }
};

LockNearness JudgeLockEstimates(const std::vector<LockOffender>& tensors) {
  LockNearness nearness;
  std::map<std::pair<std::optional<double>, std::optional<double>>, LockPool> pools;
  for (const LockOffender& tensor : tensors) {
    if (tensor.tolerance.over == Over::kAll) {
      LockPool& pool = pools[{tensor.tolerance.relerr, tensor.tolerance.cos}];
      pool.tolerance = tensor.tolerance;
      pool.sums.Merge(tensor.sums);
      pool.members.push_back(&tensor);
    } else {
      nearness.JudgeTensor(tensor);
    }
  }
  for (const auto& [bounds, pool] : pools) nearness.JudgePool(pool);
  return nearness;
}

std::string NearLockSummary(const std::vector<LockOffender>& tensors) {
  const auto relerr = [](const LockOffender& t) { return EstimatedDistance(t.sums).relerr; };
  const LockOffender& worst =
      *std::max_element(tensors.begin(), tensors.end(),
                        [&](const auto& a, const auto& b) { return relerr(a) < relerr(b); });
  return Cat("the furthest of ", Count(std::ssize(tensors), "tensor"), ", ",
             NameText(worst.pair.name), ", has ", EstimateText(worst.sums, {}));
}

}  // namespace

void ValidateForLock(const Tolerance& tolerance) {
  if (tolerance.max_abs) {
    throw UsageError(
        "NearLock cannot estimate max_abs from a sketch: give relerr or cos, or use CheckpointNear "
        "with the weights");
  }
  if (tolerance.over == Over::kRow || tolerance.over == Over::kMatrix) {
    throw UsageError(
        "NearLock cannot judge each row or matrix, since a sketch spans a whole tensor: leave "
        "`over` out, or use CheckpointNear with the weights");
  }
  Validate(tolerance);
}

Verdict JudgeLockSchema(const Checkpoint& actual, const Lock& lock) {
  LockSchemaCheck check = CheckLockSchema("MatchesSchema", actual, lock);
  if (check.failing() == 0) {
    return Holds(Cat("where the names and shapes of ", Count(check.total(), "tensor"), " match"));
  }
  std::vector<Finding> findings;
  for (const LockedPair& pair : check.misshapen) {
    findings.push_back({pair.name, Cat("has shape ", ShapeText(pair.shape), ", locked as ",
                                       ShapeText(pair.locked->shape))});
  }
  return Violated(check.Opening(0, Voice::kCpp) + ListFindings(findings));
}

Verdict JudgeLockBytes(const Checkpoint& actual, const Lock& lock) {
  LockSchemaCheck check = CheckLockSchema("MatchesLock", actual, lock);
  RequireNameInLock(check);
  std::vector<LockedPair> changed = ChangedSinceLock(actual, check.comparable);
  if (check.failing() == 0 && changed.empty()) {
    return Holds(Where(Cat("the digests of ", Count(check.total(), "tensor"), " match")));
  }
  return {false,
          [actual, lock, check = std::move(check), changed = std::move(changed)](Voice voice) {
            const std::vector<PairSums> estimates = EstimateAgainstLock(actual, changed);
            std::vector<LockOffender> offenders;
            for (std::size_t i = 0; i < changed.size(); ++i) {
              offenders.push_back({changed[i], estimates[i], {}});
            }
            return check.Opening(changed.size(), voice) +
                   ListWithMisshapen(actual, lock, check, std::move(offenders));
          }};
}

Verdict JudgeLockNear(const Checkpoint& actual, const Lock& lock,
                      const ToleranceFor& tolerance_for) {
  LockSchemaCheck check = CheckLockSchema("NearLock", actual, lock);
  RequireNameInLock(check);
  const std::vector<LockOffender> tensors =
      EstimateEachTensor(actual, check.comparable, tolerance_for);
  LockNearness nearness = JudgeLockEstimates(tensors);
  if (check.failing() == 0 && nearness.failing == 0) {
    const auto has_values = [](const LockOffender& tensor) { return tensor.sums.count > 0; };
    if (std::none_of(tensors.begin(), tensors.end(), has_values)) {
      throw UsageError("NearLock has no values to judge: every tensor is empty");
    }
    return Holds(Where(NearLockSummary(tensors)));
  }
  return {false,
          [actual, lock, check = std::move(check), nearness = std::move(nearness)](Voice voice) {
            return check.Opening(nearness.failing, voice) + nearness.pool_lines +
                   ListWithMisshapen(actual, lock, check, nearness.offenders);
          }};
}

}  // namespace ckptest::detail

#include "checks/lock/check.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "checks/comparison/pair_text.h"
#include "checks/lock/lock_comparison.h"
#include "checks/lock/lock_estimates.h"
#include "measure/bounds.h"
#include "measure/tensor_digests.h"
#include "models/schemes/packed_data.h"
#include "tensor/data.h"
#include "tensor/extras.h"
#include "text/errors.h"
#include "text/findings.h"
#include "text/name_fixes.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// What all three checks find out about names and shapes. A copy outlives the pass, for a message.
class LockPairing {
 public:
  LockPairing(std::string_view what, const Checkpoint& subject, const Lock& locked)
      : actual(subject), lock(locked), names_(PairNames(actual.names(), DataOf(lock).names)) {
    RequireTensors(actual, what);
    // Only the names on one side alone need the others beside them.
    if (names_.missing.empty() && names_.unexpected.empty()) names_ = {};
    std::erase_if(names_.unexpected, [&](const std::string& name) {
      if (!IsExtra(*DataOf(actual).Find(name))) return false;
      extras_.push_back(name);
      return true;
    });
  }

  void RequireSharedName() const {
    if (names_.missing.size() < DataOf(lock).names.size()) return;
    ThrowUsageError([&](Voice voice) {
      return NoCommonName(actual.names(), lock.names(), voice) + SchemeLine(voice);
    });
  }

  // Nothing, unless the lock has the tensor, with its shape.
  std::optional<LockedPair> Pair(const PassEntry& entry) {
    const LockedTensor* locked = DataOf(lock).Find(entry.name());
    if (locked == nullptr) return std::nullopt;
    LockedPair pair = {entry.name(), locked, entry.tensor().dtype(), entry.tensor().shape()};
    if (pair.same_shape()) return pair;
    misshapen.push_back(std::move(pair));
    return std::nullopt;
  }

  std::size_t failing() const {
    return names_.missing.size() + names_.unexpected.size() + misshapen.size();
  }
  std::size_t total() const { return DataOf(lock).names.size() + names_.unexpected.size(); }

  Verdict Pass(const std::string& clause) const {
    return Holds(Where(clause + UncomparedExtrasText(extras_)));
  }

  // The headline, and the names that only one side has.
  std::string Opening(std::size_t more_failing, Voice voice) const {
    return Where(voice) + FailureHeadline(failing() + more_failing, total()) + SchemeLine(voice) +
           ListMissingAndUnexpected(names_, voice);
  }

  std::string ListWithMisshapen(std::vector<LockOffender> offenders) const {
    for (const LockedPair& pair : misshapen) offenders.push_back({pair, {}, {}});
    return ListLockOffenders(actual, lock, offenders);
  }

  Checkpoint actual;
  Lock lock;
  std::vector<LockedPair> misshapen;

 private:
  std::string SchemeLine(Voice voice) const {
    return OneSidedSchemeLine(actual, DataOf(lock).names, voice);
  }

  PairedNames names_;
  std::vector<std::string> extras_;  // Those that the lock lacks.
};

class SchemaInspection final : public Inspection {
 public:
  SchemaInspection(const Checkpoint& actual, const Lock& lock)
      : pairing_("MatchesSchema", actual, lock) {}

  void Plan(const PassEntry& entry, Jobs&) override {
    if (!pairing_.Pair(entry)) return;
    const std::optional<Origin>& origin = DataOf(entry.tensor()).origin;
    if (origin && origin->file) files_.insert(origin->file);
  }

  Verdict Conclude() override {
    // No read will notice that a header is out of date.
    for (const FilePtr& file : files_) file->RequireUnchanged();
    if (pairing_.failing() == 0) {
      return pairing_.Pass(
          Cat("the names and shapes of ", Count(pairing_.total(), "tensor"), " match"));
    }
    return {false, [pairing = std::move(pairing_)](Voice voice) {
              std::vector<Finding> findings;
              for (const LockedPair& pair : pairing.misshapen) {
                findings.push_back({pair.name, Cat("has shape ", ShapeText(pair.shape),
                                                   ", locked as ", ShapeText(pair.locked->shape))});
              }
              return pairing.Opening(0, voice) + ListFindings(findings);
            }};
  }

 private:
  LockPairing pairing_;
  std::set<FilePtr> files_;
};

class DigestInspection final : public Inspection {
 public:
  DigestInspection(const Checkpoint& actual, const Lock& lock)
      : pairing_("MatchesLock", actual, lock) {
    pairing_.RequireSharedName();
  }

  void Plan(const PassEntry& entry, Jobs& jobs) override {
    std::optional<LockedPair> pair = pairing_.Pair(entry);
    if (!pair) return;
    jobs.Add({entry.tensor()}, TensorDigest(),
             [this, pair = *std::move(pair)](TensorDigest& digest) {
               if (!pair.HasLockedBytes(digest.hasher.Finish())) changed_.push_back(pair);
             });
  }

  Verdict Conclude() override {
    if (pairing_.failing() == 0 && changed_.empty()) {
      return pairing_.Pass(Cat("the digests of ", Count(pairing_.total(), "tensor"), " match"));
    }
    return {false, [pairing = std::move(pairing_), changed = std::move(changed_)](Voice voice) {
              const bool can_estimate = DataOf(pairing.lock).has_sketches();
              const std::vector<PairSums> estimates =
                  can_estimate ? EstimateAgainstLock(pairing.actual, changed)
                               : std::vector<PairSums>(changed.size());
              std::vector<LockOffender> offenders;
              for (std::size_t i = 0; i < changed.size(); ++i) {
                offenders.push_back({changed[i], estimates[i], {}});
              }
              return pairing.Opening(changed.size(), voice) +
                     pairing.ListWithMisshapen(std::move(offenders)) +
                     (can_estimate || changed.empty()
                          ? ""
                          : Line("the lock has no sketches, so how far they moved cannot be told"));
            }};
  }

 private:
  LockPairing pairing_;
  std::vector<LockedPair> changed_;
};

// Rounding blurs a sketch, so a bound that is finer than that needs the digest to vouch for a pass.
bool NeedsDigest(const Tolerance& tolerance) {
  return tolerance.relerr.value_or(kSketchResolution) < kSketchResolution;
}

void RefineByDigest(const Tensor& actual, const std::string& sha256, LockOffender& tensor) {
  const LockedTensor& locked = *tensor.pair.locked;
  if (tensor.pair.HasLockedBytes(sha256)) {
    tensor.sums = EstimateOf(locked.sketch(), actual.size(), locked);
    return;
  }
  const Distance estimate = tensor.sums.distance();
  if (estimate.relerr >= kSketchResolution) return;
  if (const std::optional<PairSums> exact = MeasureCastAgainstDigest(actual, locked)) {
    tensor.sums = *exact;
  } else if (IsWithin(estimate, tensor.tolerance)) {
    ThrowUsageError([&](Voice voice) {
      return Cat(Say(voice, "NearLock", "a lock"),
                 " cannot judge relerr <= ", Figure(*tensor.tolerance.relerr), " for ",
                 Quoted(tensor.pair.name),
                 ": its bytes differ from the lock's, and a sketch resolves no relerr below ",
                 Figure(kSketchResolution), "; raise the bound, or ",
                 Say(voice, "use MatchesLock", "leave --relerr out"));
    });
  }
}

class SketchInspection final : public Inspection {
 public:
  SketchInspection(const Checkpoint& actual, const Lock& lock, ToleranceFor tolerance_for)
      : pairing_("NearLock", actual, lock), tolerance_for_(std::move(tolerance_for)) {
    pairing_.RequireSharedName();
  }

  void Plan(const PassEntry& entry, Jobs& jobs) override {
    std::optional<LockedPair> pair = pairing_.Pair(entry);
    if (!pair) return;
    const Tensor& tensor = entry.tensor();
    const std::size_t index = tensors_.size();
    tensors_.push_back({*std::move(pair), {}, tolerance_for_(entry.name(), tensor)});
    ValidateForLock(tensors_[index].tolerance);
    if (IsPackedData(pairing_.actual, entry.name(), tensor)) return PlanPacked(tensor, index, jobs);
    jobs.Add({tensor}, SketchSums(tensor.dtype()),
             [this, index, size = tensor.size()](const SketchSums& sums) {
               tensors_[index].sums = EstimateOf(sums.sketch(), size, *tensors_[index].pair.locked);
             });
    if (!NeedsDigest(tensors_[index].tolerance)) return;
    jobs.Add({tensor}, TensorDigest(), [this, index, tensor](TensorDigest& digest) {
      RefineByDigest(tensor, digest.hasher.Finish(), tensors_[index]);
    });
  }

  Verdict Conclude() override {
    // A pool fails as a whole. Its members that would fail by themselves show where to look.
    std::vector<bool> in_failing_pool(tensors_.size());
    std::string pool_lines;
    for (const Pool& pool : FailingPools(tensors_)) {
      for (const std::size_t member : pool.members) in_failing_pool[member] = true;
      pool_lines += Line(Cat(Count(std::ssize(pool.members), "tensor"),
                             " taken as one: ", EstimateText(pool.sums, pool.tolerance)));
    }
    std::size_t failing = 0;
    std::vector<LockOffender> offenders;
    for (std::size_t i = 0; i < tensors_.size(); ++i) {
      const LockOffender& tensor = tensors_[i];
      const bool is_far =
          tensor.packed_differs || !IsWithin(tensor.sums.distance(), tensor.tolerance);
      if (!(tensor.tolerance.over == Over::kAll ? in_failing_pool[i] : is_far)) continue;
      ++failing;
      if (is_far) offenders.push_back(tensor);
    }
    if (pairing_.failing() == 0 && failing == 0) return pairing_.Pass(FurthestText());
    return {false, [pairing = std::move(pairing_), failing, pool_lines,
                    offenders = std::move(offenders)](Voice voice) {
              const bool has_packed = std::ranges::any_of(offenders, &LockOffender::packed_differs);
              return pairing.Opening(failing, voice) + pool_lines +
                     pairing.ListWithMisshapen(offenders) +
                     (has_packed ? Line(PackedDataAdvice(voice) + ", and lock it so too") : "");
            }};
  }

 private:
  // It is in no pool, and only its digest can vouch for it.
  void PlanPacked(const Tensor& tensor, std::size_t index, Jobs& jobs) {
    tensors_[index].tolerance.over = Over::kTensor;
    tensors_[index].sums.count = tensor.size();
    jobs.Add({tensor}, TensorDigest(), [this, index](TensorDigest& digest) {
      tensors_[index].packed_differs = !tensors_[index].pair.HasLockedBytes(digest.hasher.Finish());
    });
  }

  std::string FurthestText() const {
    if (std::ranges::none_of(tensors_,
                             [](const LockOffender& each) { return each.sums.count > 0; })) {
      throw UsageError("NearLock has no values to judge: every tensor is empty");
    }
    const LockOffender& furthest = *std::ranges::max_element(
        tensors_, {}, [](const LockOffender& each) { return each.sums.distance().relerr; });
    return Cat("the furthest of ", Count(std::ssize(tensors_), "tensor"), ", ",
               NameText(furthest.pair.name), ", has ", EstimateText(furthest.sums, {}));
  }

  LockPairing pairing_;
  ToleranceFor tolerance_for_;
  std::vector<LockOffender> tensors_;
};

Check NearLockWithin(Lock lock, ToleranceFor tolerance_for, std::string_view bounds) {
  if (!DataOf(lock).has_sketches()) {
    ThrowUsageError([&](Voice voice) {
      return Cat(LockText(lock), " has no sketches, so no distance can be estimated from it; ",
                 Say(voice, "use MatchesLock, or make the lock with sketches",
                     "leave --relerr out, or make the lock without --no-sketches"));
    });
  }
  const std::string what = Cat("near ", LockText(lock), " (", bounds, ")");
  return {"NearLock", "is " + what, "is not " + what,
          Starting<SketchInspection>(std::move(lock), std::move(tolerance_for))};
}

}  // namespace

Check LockSchemaCheck(Lock lock) {
  const std::string what = "the names and shapes in " + LockText(lock);
  return {"MatchesSchema", "has " + what, "differs from " + what,
          Starting<SchemaInspection>(std::move(lock))};
}

Check LockCheck(Lock lock) {
  const std::string what = "the names, dtypes, shapes and bytes in " + LockText(lock);
  return {"MatchesLock", "has " + what, "differs from " + what,
          Starting<DigestInspection>(std::move(lock))};
}

Check NearLockCheck(Lock lock, const Tolerance& tolerance) {
  ValidateForLock(tolerance);
  const char* span = tolerance.over == Over::kAll ? "all tensors as one" : "each tensor";
  return NearLockWithin(std::move(lock), ForEveryTensor(tolerance),
                        Cat(span, ": estimated ", BoundsText(tolerance)));
}

Check NearLockCheck(Lock lock, ToleranceFor tolerance_for) {
  if (!tolerance_for) throw UsageError("NearLock needs a tolerance, and the function is empty");
  return NearLockWithin(std::move(lock), std::move(tolerance_for),
                        "each tensor: estimated within its own tolerance");
}

void ValidateForLock(const Tolerance& tolerance) {
  if (tolerance.max_abs) {
    throw UsageError(
        "NearLock cannot estimate max_abs from a sketch: give relerr or cos, or use CheckpointNear "
        "with the weights");
  }
  if (tolerance.over == Over::kRow || tolerance.over == Over::kMatrix) {
    ThrowUsageError([](Voice voice) {
      return Cat(Say(voice, "NearLock", "a lock"),
                 " cannot judge each row or matrix, since a sketch spans a whole tensor: ",
                 Say(voice, "leave `over` out, or use CheckpointNear with the weights",
                     "leave --over out, or use `ckptest diff` with the weights"));
    });
  }
  Validate(tolerance);
}

}  // namespace ckptest::detail

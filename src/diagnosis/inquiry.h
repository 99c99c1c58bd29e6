// What the causes of one diagnosis share, from the cheapest evidence to the dearest: the sums that
// the comparison took, a glance at a few values, and a sample large enough to prove a cause.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "diagnosis/damaged_run.h"
#include "diagnosis/diagnose.h"
#include "diagnosis/sampler.h"
#include "diagnosis/trial.h"
#include "measure/wide_float.h"

namespace ckptest::detail {

// A cause that fits, and how well.
struct Explanation {
  Diagnosis diagnosis;
  WideFloat mean_square_left = 0;  // At the actual tensor's scale.
  WideFloat max_abs_left = 0;
  bool is_exact = true;  // Whether it leaves too little for another cause to do better.
};

class Inquiry {
 public:
  // The two tensors are readable and of equal size(), which is not 0. `suspect` must outlive this.
  explicit Inquiry(const Suspect& suspect);

  const Suspect& suspect() const { return suspect_; }
  std::int64_t size() const { return suspect_.reference.size(); }
  bool misshapen() const { return suspect_.actual.shape() != suspect_.reference.shape(); }
  PairSampler& sampler() { return sampler_; }

  // Of the whole pair; or, if it is misshapen, of a sample of its values in stored order.
  const PairSums& sums() const { return sums_; }
  WideFloat mean_square_error() const { return sums_.diff_squares / sums_.count; }
  bool all_zero() const { return sums_.finite() && sums_.actual_squares == 0; }

  // The first value that is not finite, or else the one with the largest error. Whatever the cause
  // is, it must explain this one.
  const ValuePair& worst() const { return sums_.finite() ? sums_.worst : sums_.first_nonfinite; }

  // Each of these is read once, when it is first asked for.
  const Sample& Glance();      // A thirty-second of the tensor, in runs of kGlanceRun or more.
  const Sample& Proof();       // All of a small tensor, and a sixteenth or less of a large one.
  const Sample& TiledProof();  // As many values, in tiles: as cheap to read by columns as by rows.
  // Leaving values out explains less than undoing them, so there is no run once a cause fits.
  const std::optional<DamagedRun>& Run();

  std::int64_t ProofSize() const;

  // Screens a cause that works on each value by itself: on the worst value, then at a glance.
  bool Screen(const UndoValue& undo);

  // Proposes the cause if the trial convinces, and its sample holds the error of the whole tensor.
  // `squeeze` is the factor by which undoing the cause shrank squares, and so any noise as well.
  void Conclude(Cause cause, const std::string& what, const Trial& trial, WideFloat squeeze = 1);

  // For a cause that was verified in its own way. It is kept if it leaves less error than the best
  // so far. The first is worded "<what>; undone, relerr is ...", and the second as RunText does.
  void Propose(Cause cause, const std::string& what, const Trial& trial, WideFloat squeeze = 1);
  void Propose(Cause cause, std::string_view what, const DamagedRun& run);
  void Propose(Explanation explanation);

  const std::optional<Explanation>& best() const { return best_; }
  bool settled() const { return best_ && best_->is_exact; }

  static constexpr int kGlanceRun = 8;

 private:
  void EstimateSkippedValues();
  std::int64_t WholeBlocks(std::int64_t values) const;
  Positions TiledProofPositions() const;

  const Suspect& suspect_;
  PairSampler sampler_;
  PairSums sums_;
  std::optional<Sample> glance_;
  std::optional<Sample> proof_;
  std::optional<Sample> tiled_proof_;
  std::optional<DamagedRun> run_;
  bool sought_run_ = false;
  std::optional<Explanation> best_;
};

}  // namespace ckptest::detail

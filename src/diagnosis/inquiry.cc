#include "diagnosis/inquiry.h"

#include <algorithm>
#include <utility>

#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kProofRun = 16;

}  // namespace

Inquiry::Inquiry(const Suspect& suspect)
    : suspect_(suspect), sampler_{Sampler(suspect.actual), Sampler(suspect.reference)} {
  if (misshapen()) {
    sums_ = SumsOf(Proof());
    return;
  }
  sums_ = suspect.sums ? *suspect.sums : MeasurePair(suspect.actual, suspect.reference);
  if (sums_.count < size()) EstimateSkippedValues();
}

// What the comparison skipped is equal on both sides, so only its norm is unknown.
void Inquiry::EstimateSkippedValues() {
  const PairSums seen = SumsOf(Proof());
  const WideFloat squares = seen.reference_squares / seen.count * (size() - sums_.count);
  sums_.actual_squares += squares;
  sums_.reference_squares += squares;
  sums_.dot += squares;
  sums_.count = size();
}

std::int64_t Inquiry::WholeBlocks(std::int64_t values) const {
  return std::max<std::int64_t>({values, Info(suspect_.actual.dtype()).block_values,
                                 Info(suspect_.reference.dtype()).block_values});
}

std::int64_t Inquiry::ProofSize() const {
  return std::clamp<std::int64_t>(size() / 16, 1 << 14, 1 << 17);
}

const Sample& Inquiry::Glance() {
  if (!glance_) {
    const std::int64_t run = WholeBlocks(kGlanceRun);
    const std::int64_t count = std::max(3 * run, std::clamp<std::int64_t>(size() / 32, 64, 2048));
    const bool can_seek = !sampler_.actual.sequential() && !sampler_.reference.sequential();
    const Stretch stretch = {0, can_seek ? size() : std::min(size(), count)};
    glance_ = sampler_.At(SpreadRuns(stretch, count, run));
  }
  return *glance_;
}

const Sample& Inquiry::Proof() {
  if (!proof_) {
    proof_ = sampler_.At(SpreadRuns(sampler_.reach(), ProofSize(), WholeBlocks(kProofRun)));
  }
  return *proof_;
}

const Sample& Inquiry::TiledProof() {
  if (!tiled_proof_) tiled_proof_ = sampler_.At(TiledProofPositions());
  return *tiled_proof_;
}

const std::optional<DamagedRun>& Inquiry::Run() {
  if (best_) {
    run_.reset();
  } else if (!sought_run_) {
    run_ = FindDamagedRun(*this);
  }
  sought_run_ = true;
  return run_;
}

Positions Inquiry::TiledProofPositions() const {
  const Stretch reach = sampler_.reach();
  if (reach.length() <= ProofSize()) return EveryPosition(reach);
  const Shape shape = suspect_.actual.shape();
  const std::int64_t columns = shape.back() * Info(suspect_.actual.dtype()).values_per_element();
  const std::int64_t rows = reach.end / columns;
  const std::int64_t width = std::min(columns, WholeBlocks(kProofRun));
  const std::int64_t height = std::clamp<std::int64_t>(rows, 1, width > 32 ? 2 : 8);
  const std::int64_t across = columns / width;
  Positions positions;
  const Stretch tiles = {0, rows / height * across};
  for (const std::int64_t tile : SpreadRuns(tiles, ProofSize() / (width * height), 1)) {
    const std::int64_t corner = tile / across * height * columns + tile % across * width;
    for (std::int64_t i = 0; i < height * width; ++i) {
      positions.push_back(corner + i / width * columns + i % width);
    }
  }
  return positions;
}

bool Inquiry::Screen(const UndoValue& undo) {
  const ActualAndReference found = {worst().actual.nearest(), worst().reference.nearest()};
  Trial on_worst;
  on_worst.Add(found, undo(found));
  return on_worst.Promising() && TryOnSample(Glance(), undo).Promising();
}

void Inquiry::Conclude(Cause cause, const std::string& what, const Trial& trial,
                       WideFloat squeeze) {
  if (!trial.Convincing()) return;
  // If the sample is much sounder than the whole, something else is wrong where it did not look.
  const PairSums& seen = trial.before();
  if (seen.diff_squares / seen.count < 0.6 * mean_square_error()) return;
  Propose(cause, what, trial, squeeze);
}

void Inquiry::Propose(Cause cause, const std::string& what, const Trial& trial, WideFloat squeeze) {
  const PairSums& left = trial.after();
  const WideFloat rounding = 1e-12 * std::min(trial.before().diff_squares, left.reference_squares);
  Propose({{cause, Cat(what, "; undone, ", RemainderText(left.distance(), left.count < size()))},
           left.diff_squares / left.count * squeeze,
           left.max_abs,
           left.diff_squares <= rounding});
}

void Inquiry::Propose(Cause cause, std::string_view what, const DamagedRun& run) {
  const PairSums& rest = run.rest;
  Propose({{cause, RunText(what, suspect_.actual, run)},
           rest.diff_squares / rest.count,
           rest.max_abs,
           rest.diff_squares == 0});
}

void Inquiry::Propose(Explanation explanation) {
  if (!best_ || LeavesLessError(explanation.mean_square_left, best_->mean_square_left)) {
    best_ = std::move(explanation);
  }
}

}  // namespace ckptest::detail

// The values of another tensor under this one's name.
#include <algorithm>
#include <utility>

#include "diagnosis/causes.h"
#include "tensor/data.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// The search ends when this much is spent. One small read of a plain file costs 1.
constexpr std::int64_t kSearchBudget = 100'000;
constexpr std::int64_t kCostToInflate = 250;
constexpr std::int64_t kCostToFetch = 500;
constexpr std::int64_t kCostToMake = 4'000;  // A MapTensors callback may do anything.

struct Lookalike {
  std::string name;
  Tensor tensor;
  WideFloat error;  // Squared, over the fingerprint.
};

Trial TryOtherReference(const Sample& sample, const Tensor& other) {
  Sampler sampler(other);
  Trial trial;
  if (!std::ranges::all_of(sample.positions, [&](auto at) { return sampler.Reaches(at); })) {
    return trial;
  }
  const std::vector<double> values = sampler.At(sample.positions);
  for (std::size_t i = 0; i < sample.size(); ++i) {
    trial.Add({sample.actual[i], sample.reference[i]}, {sample.actual[i], values[i]});
  }
  return trial;
}

// The one run of the glance that differs most from the reference.
Sample Fingerprint(const Sample& glance) {
  const std::size_t length = std::min<std::size_t>(Inquiry::kGlanceRun, glance.size());
  Sample best;
  WideFloat largest = -1;
  for (std::size_t first = 0; first + length <= glance.size(); first += length) {
    Sample run = glance.Part(first, length);
    const WideFloat error = SumsOf(run).diff_squares;
    if (error > largest) best = std::move(run);
    largest = std::max(largest, error);
  }
  return best;
}

// Entries in order of their distance from `name`, since a swap is most often between siblings.
template <class Visit>
void VisitNearestFirst(const Checkpoint& checkpoint, const std::string& name, const Visit& visit) {
  const std::vector<CheckpointEntry>& entries = DataOf(checkpoint).entries;
  const std::int64_t own =
      std::ranges::lower_bound(entries, name, {}, &CheckpointEntry::name) - entries.begin();
  for (std::int64_t step = 1; step < std::ssize(entries); ++step) {
    for (const std::int64_t index : {own + step, own - step}) {
      if (index >= 0 && index < std::ssize(entries) && !visit(entries[index])) return;
    }
  }
}

std::int64_t CostOfLookingAt(const ByteSource& bytes) {
  Forecast distant;
  bytes.Foretell(0, 1, distant);
  if (!distant.empty()) return kCostToFetch;
  const ReadPattern pattern = bytes.pattern();
  if (pattern.sequential) return kCostToInflate;
  return pattern.task_bytes > 0 ? Inquiry::kGlanceRun : 1;
}

// The few tensors of the reference that best match the fingerprint, best first.
std::vector<Lookalike> FindLookalikes(Inquiry& inquiry, std::int64_t budget) {
  constexpr std::size_t kPlaces = 4;
  const Suspect& suspect = inquiry.suspect();
  const Sample fingerprint = Fingerprint(inquiry.Glance());
  std::vector<Lookalike> best;
  VisitNearestFirst(*suspect.all_reference, suspect.name, [&](const CheckpointEntry& entry) {
    if (entry.make && (budget -= kCostToMake) < 0) return false;
    const Tensor other = entry.Resolve();
    const TensorData& data = DataOf(other);
    if (!data.bytes || data.shape != DataOf(suspect.actual).shape ||
        other.size() != inquiry.size()) {
      return true;
    }
    budget -= CostOfLookingAt(*data.bytes);
    const Trial trial = TryOtherReference(fingerprint, other);
    if (trial.after().count > 0 && trial.Promising()) {
      best.push_back({entry.name, other, trial.after().diff_squares});
      std::ranges::stable_sort(best, {}, &Lookalike::error);
      if (best.size() > kPlaces) best.pop_back();
    }
    return budget > 0;
  });
  return best;
}

// Whether the other tensor holds this one's values in turn.
bool IsMutual(Inquiry& inquiry, const Lookalike& other) {
  const Suspect& suspect = inquiry.suspect();
  if (!suspect.all_actual || !suspect.all_actual->contains(other.name)) return false;
  const Tensor counterpart = suspect.all_actual->at(other.name);
  if (!DataOf(counterpart).bytes || counterpart.size() != inquiry.size()) return false;
  PairSampler sampler = {Sampler(counterpart), Sampler(other.tensor)};
  return TryOtherReference(sampler.At(inquiry.Glance().positions), suspect.reference).Convincing();
}

}  // namespace

void TrySwapped(Inquiry& inquiry) {
  if (!inquiry.suspect().all_reference || !inquiry.sums().finite() ||
      inquiry.size() < kFewestValuesToSwap || inquiry.Glance().size() == 0) {
    return;
  }
  // A tensor that resembles its own reference, or that another cause fits, merits a shorter search.
  const bool resembles =
      inquiry.best() || TryOnSample(inquiry.Glance(), std::identity()).KeepsPattern();
  for (const Lookalike& other : FindLookalikes(inquiry, kSearchBudget / (resembles ? 100 : 1))) {
    if (!TryOtherReference(inquiry.Glance(), other.tensor).Promising()) continue;
    const Trial trial = TryOtherReference(inquiry.Proof(), other.tensor);
    if (!trial.KeepsPattern()) continue;
    const std::string what =
        IsMutual(inquiry, other)
            ? Cat("values are swapped with those of ", NameText(other.name))
            : Cat("values are those of ", NameText(other.name), ", swapped in or copied");
    inquiry.Conclude(Cause::kSwapped, what, trial);
    if (inquiry.settled()) return;
  }
}

}  // namespace ckptest::detail

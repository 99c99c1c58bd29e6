#include "checks/trace/divergence.h"

#include <algorithm>
#include <cmath>

#include "checks/comparison/failure_text.h"
#include "checks/comparison/pair_text.h"
#include "checks/trace/activations.h"
#include "dtypes/type_text.h"
#include "tensor/data.h"
#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr double kLeastJump = 3;
constexpr std::size_t kMostGrowthLines = 5;

// A relerr below this is what rounding alone gives, and so no level to jump from.
double RoundingLevelOf(const ComparedTensor& tensor) {
  const auto either_is = [&](DType dtype) {
    return tensor.actual().dtype == dtype || tensor.reference().dtype == dtype;
  };
  return either_is(DType::kBF16) ? 0x1p-9 : either_is(DType::kF16) ? 0x1p-12 : 0x1p-24;
}

std::string StepText(const ComparedTensor& tensor) {
  if (!tensor.comparable()) return ShapesText(tensor.actual(), tensor.reference());
  return tensor.sums.finite() ? "relerr " + Figure(tensor.sums.distance().relerr) : "not finite";
}

}  // namespace

Divergence::Divergence(const JudgedComparison& judged)
    : judged_(judged),
      is_recorded_(std::ranges::any_of(
          DataOf(judged.actual).entries,
          [](const CheckpointEntry& entry) { return entry.turn.is_recorded; })) {
  const CheckpointData& leader = DataOf(is_recorded_ ? judged.actual : judged.reference);
  for (const std::size_t index : StoredOrder(leader)) {
    const std::string& name = leader.entries[index].name;
    const auto tensor = std::ranges::lower_bound(judged.tensors, name, {}, &ComparedTensor::name);
    if (tensor != judged.tensors.end() && tensor->name == name &&
        tensor->relation <= Relation::kShapeMismatch) {
      steps_.push_back(&*tensor);
    }
  }
  while (first_bad_ < steps_.size() && !Fails(first_bad_)) ++first_bad_;
  FindJumps();
}

// A pool fails as a whole, so there the first that would fail by itself is to blame.
bool Divergence::Fails(std::size_t step) const {
  const ComparedTensor& tensor = *steps_[step];
  return judged_.fails[&tensor - judged_.tensors.data()] &&
         (tensor.tolerance().over != Over::kAll ||
          !IsWithin(tensor.sums.distance(), tensor.tolerance()));
}

void Divergence::FindJumps() {
  double before = 0;
  for (std::size_t step = 0; step < steps_.size() && steps_[step]->comparable(); ++step) {
    const double relerr = steps_[step]->sums.distance().relerr;
    if (!std::isfinite(relerr)) break;
    const double factor = relerr / std::max(before, RoundingLevelOf(*steps_[step]));
    if (step > 0 && factor >= kLeastJump) jumps_.push_back({step, before, factor});
    before = std::max(before, relerr);
  }
  std::ranges::stable_sort(jumps_, std::greater(), &Jump::factor);
}

const ComparedTensor* Divergence::first_bad() const {
  return first_bad_ < steps_.size() ? steps_[first_bad_] : nullptr;
}

const ComparedTensor* Divergence::last_good() const {
  return first_bad_ > 0 ? steps_[first_bad_ - 1] : nullptr;
}

const ComparedTensor* Divergence::largest_jump() const {
  return jumps_.empty() ? nullptr : steps_[jumps_[0].step];
}

std::string Divergence::Headline() const {
  if (first_bad() == nullptr) return judged_.Headline();
  return Cat(NameText(first_bad()->name), " is the first to diverge, and ", judged_.Headline());
}

std::string Divergence::Lines(Voice voice) const {
  if (first_bad() != nullptr)
    return FirstBadLines(voice) + JumpLines() + GrowthLines() + OrderLine(voice);
  if (!judged_.pools.empty()) {
    return Line("taken as one vector, the tensors have " +
                DistanceText(judged_.pools[0].sums.distance(), judged_.pools[0].tolerance));
  }
  return Line(Cat("no tensor diverges, of the ", Count(std::ssize(steps_)),
                  " that both sides have")) +
         JumpLines();
}

std::string Divergence::FirstBadLines(Voice voice) const {
  const ComparedTensor& bad = *first_bad();
  const ComparedTensor* good = last_good();
  std::string text = Line(good ? Cat("last good: ", NameText(good->name), "  ", StepText(*good))
                               : "last good: none, so check the inputs too");
  text += Line(
      Cat("first bad: ", NameText(bad.name), "  ", TypeText(bad.actual().dtype, bad.actual().shape),
          ' ', bad.comparable() ? DifferenceText(bad) : ShapesText(bad.actual(), bad.reference())));
  const std::string activation = ActivationCauseText(judged_, bad, good);
  for (const std::string& more :
       {activation.empty() ? CauseText(SuspectOf(judged_, bad)) : activation,
        ToleranceAdvice(bad, voice)}) {
    if (!more.empty()) text += Line(more, 2);
  }
  return text;
}

// A jump from no error at all may be only where rounding begins, so the next largest is told too.
std::string Divergence::JumpLines() const {
  std::string text;
  for (const Jump& jump : jumps_) {
    const ComparedTensor& tensor = *steps_[jump.step];
    text += Line(Cat(text.empty() ? "the error jumps most at " : "it also jumps at ",
                     NameText(tensor.name), ", from relerr ", Figure(jump.from), " to ",
                     Figure(tensor.sums.distance().relerr),
                     jump.step < first_bad_ ? ", which is still within the bound" : ""));
    if (jump.from > 0) break;
  }
  return text;
}

std::string Divergence::GrowthLines() const {
  const std::size_t later = steps_.size() - first_bad_ - 1;
  if (later == 0) return "";
  std::size_t failing = 0;
  for (std::size_t step = first_bad_ + 1; step < steps_.size(); ++step)
    failing += Fails(step) ? 1 : 0;
  const std::size_t shown = std::min(later, kMostGrowthLines);
  std::string text = Line(Cat("after the first bad one, ",
                              failing > 0 ? FailureHeadline(failing, later) : "every tensor passes",
                              shown < later ? "; for example:" : ":"));
  for (std::size_t i = 0; i < shown; ++i) {
    const ComparedTensor& tensor =
        *steps_[first_bad_ + 1 + (i == 0 ? 0 : i * (later - 1) / (shown - 1))];
    text += Line(Cat(NameText(tensor.name), "  ", StepText(tensor)), 2);
  }
  return text;
}

std::string Divergence::OrderLine(Voice voice) const {
  if (is_recorded_ || steps_.size() < 3 || !std::ranges::is_sorted(steps_)) return "";
  return Line(
      Cat("the reference lists its tensors by name, as safetensors' own writer does; if they were "
          "computed in another order, ",
          Say(voice, "record the subject in a Trace, or ", ""),
          "save the reference with torch.save or numpy.savez"));
}

}  // namespace ckptest::detail

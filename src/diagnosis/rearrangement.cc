#include "diagnosis/rearrangement.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "text/text.h"

namespace ckptest::detail {
namespace {

// A candidate that is still in the running. It counts in values, two to a complex element.
struct Contender {
  const Rearrangement* candidate;
  std::int64_t width;
  std::int64_t anchor = 0;  // A position with a large error, which it explains.
  WideFloat before = 0;     // The squared errors at the positions that it has been tried on.
  WideFloat after = 0;

  std::int64_t SourceOf(std::int64_t position) const {
    return candidate->source(position / width) * width + position % width;
  }
  std::int64_t part_values() const { return candidate->part_elements * width; }
};

WideFloat SquaredGap(WideFloat left, WideFloat right) { return Square(left - right); }

// A robust standard deviation: a few outliers do not move it.
double TypicalSpread(std::vector<double> values) {
  if (values.empty()) return 0;
  std::ranges::sort(values);
  return (values[values.size() * 3 / 4] - values[values.size() / 4]) / 1.35;
}

// The worst value; or, where some of the tensor is beyond reach, a choice of bad ones, worst first.
std::vector<ValuePair> AnchorChoices(Inquiry& inquiry) {
  if (inquiry.sampler().ReachesAll()) return {inquiry.worst()};
  const Sample& sample = inquiry.Proof();
  std::vector<ValuePair> pairs;
  for (std::size_t i = 0; i < sample.size(); i += 7) {
    if (SquaredGap(sample.actual[i], sample.reference[i]) < inquiry.mean_square_error()) continue;
    pairs.push_back({sample.positions[i], sample.actual[i], sample.reference[i]});
  }
  std::ranges::stable_sort(pairs, std::greater(), [](const ValuePair& pair) {
    return Square(pair.actual - pair.reference);
  });
  return pairs;
}

std::vector<Contender> ExplainAnchor(Inquiry& inquiry,
                                     const std::vector<Rearrangement>& candidates) {
  const std::vector<ValuePair> choices = AnchorChoices(inquiry);
  const int width = Info(inquiry.suspect().reference.dtype()).values_per_element();
  Sampler& reference = inquiry.sampler().reference;
  std::vector<std::pair<Contender, ValuePair>> entrants;
  Positions sources;
  for (const Rearrangement& candidate : candidates) {
    Contender contender = {&candidate, width};
    const auto anchor = std::ranges::find_if(choices, [&](const ValuePair& pair) {
      return reference.Reaches(contender.SourceOf(pair.position));
    });
    if (anchor == choices.end() || contender.SourceOf(anchor->position) == anchor->position)
      continue;
    contender.anchor = anchor->position;
    entrants.emplace_back(contender, *anchor);
    sources.push_back(contender.SourceOf(anchor->position));
  }
  const std::vector<double> values = reference.At(sources);
  std::vector<Contender> contenders;
  for (std::size_t i = 0; i < entrants.size(); ++i) {
    const auto& [contender, anchor] = entrants[i];
    if (ExplainsAnchor(anchor, values[i])) contenders.push_back(contender);
  }
  return contenders;
}

// Up to `count` positions that the contender moves, in the same part as its anchor.
Positions MovedPositions(Inquiry& inquiry, const Contender& contender, std::int64_t count) {
  const PairSampler& sampler = inquiry.sampler();
  const std::int64_t begin = contender.anchor / contender.part_values() * contender.part_values();
  const std::int64_t length = std::min(contender.part_values(), sampler.reach().end - begin);
  Positions positions;
  for (std::int64_t i = 0; i < 256 * count && std::ssize(positions) < count; ++i) {
    const std::int64_t position = begin + Draw(count * count * 256 + i, length);
    const std::int64_t source = contender.SourceOf(position);
    if (source != position && sampler.Reaches(position) && sampler.reference.Reaches(source)) {
      positions.push_back(position);
    }
  }
  return positions;
}

// Tries each contender on `count` more positions, and keeps the best of those that halve the error.
void PlayRound(Inquiry& inquiry, std::vector<Contender>& contenders, std::int64_t count,
               std::size_t places) {
  Positions positions;
  Positions sources;
  std::vector<Contender*> owners;
  for (Contender& contender : contenders) {
    for (const std::int64_t position : MovedPositions(inquiry, contender, count)) {
      positions.push_back(position);
      sources.push_back(contender.SourceOf(position));
      owners.push_back(&contender);
    }
  }
  const Sample found = inquiry.sampler().At(positions);
  const std::vector<double> moved = inquiry.sampler().reference.At(sources);
  for (std::size_t i = 0; i < owners.size(); ++i) {
    owners[i]->before += SquaredGap(found.actual[i], found.reference[i]);
    owners[i]->after += SquaredGap(found.actual[i], moved[i]);
  }
  // The slack keeps the right one in, when its first few values happen to be near their neighbours.
  const WideFloat slack = inquiry.mean_square_error();
  const auto share = [&](const Contender& each) { return each.after / (each.before + slack); };
  std::erase_if(contenders, [&](const Contender& each) { return !(share(each) <= 0.5); });
  std::ranges::stable_sort(contenders, {}, share);
  contenders.resize(std::min(contenders.size(), places));
}

struct Undoing {
  Trial trial;
  bool everywhere = true;
};

// Undoes the rearrangement in each part where that helps.
Undoing UndoOnSample(Inquiry& inquiry, const Contender& contender, const Sample& sample) {
  Sampler& reference = inquiry.sampler().reference;
  std::vector<std::size_t> usable;
  Positions sources;
  for (std::size_t i = 0; i < sample.size(); ++i) {
    const std::int64_t source = contender.SourceOf(sample.positions[i]);
    if (!reference.Reaches(source)) continue;
    usable.push_back(i);
    sources.push_back(source);
  }
  const std::vector<double> moved = reference.At(sources);
  std::map<std::int64_t, WideFloat> gains;
  const auto gain_at = [&](std::size_t i) -> WideFloat& {
    return gains[sample.positions[i] / contender.part_values()];
  };
  for (std::size_t j = 0; j < usable.size(); ++j) {
    const std::size_t i = usable[j];
    gain_at(i) +=
        SquaredGap(sample.actual[i], sample.reference[i]) - SquaredGap(sample.actual[i], moved[j]);
  }
  Undoing undoing;
  for (std::size_t j = 0; j < usable.size(); ++j) {
    const std::size_t i = usable[j];
    const bool helps = gain_at(i) >= 0;
    const ActualAndReference found = {sample.actual[i], sample.reference[i]};
    undoing.trial.Add(found, {found.actual, helps ? moved[j] : found.reference});
    undoing.everywhere &= helps;
  }
  return undoing;
}

// The rounds look only at the anchor's part, which a small head can pass by chance.
bool FailsElsewhere(Inquiry& inquiry, const Contender& contender) {
  const PairSums left =
      UndoOnSample(inquiry, contender, inquiry.Glance().Part(0, 64)).trial.after();
  return left.diff_squares > left.count * inquiry.mean_square_error() / 2;
}

// Contenders that get this far agree on many positions, so all face the same ones.
const Contender& PickWinner(Inquiry& inquiry, std::vector<Contender>& finalists) {
  if (finalists.size() == 1) return finalists.front();
  std::ranges::sort(finalists, {}, &Contender::candidate);
  const Sample sample = inquiry.sampler().At(SpreadRuns(inquiry.sampler().reach(), 1024, 1));
  for (Contender& finalist : finalists) {
    const Trial trial = UndoOnSample(inquiry, finalist, sample).trial;
    finalist.after = trial.after().diff_squares - trial.before().diff_squares;
  }
  return *std::ranges::min_element(finalists, {}, &Contender::after);
}

}  // namespace

Rearrangement SliceAxis::Moved(std::string what, IndexMap source) const {
  const auto of_element = [axis = *this, source = std::move(source)](std::int64_t element) {
    const std::int64_t index = element / axis.inner % axis.extent;
    return element + (source(index) - index) * axis.inner;
  };
  return {std::move(what), of_element, part_elements};
}

std::vector<SliceAxis> SliceAxes(const Shape& shape) {
  if (shape.empty()) return {};
  if (shape.size() == 1) return {{"rows", shape[0], 1, shape[0]}};
  const std::int64_t rows = shape[shape.size() - 2];
  const std::int64_t columns = shape.back();
  std::vector<SliceAxis> axes = {{"rows", rows, columns, rows * columns},
                                 {"columns", columns, 1, rows * columns}};
  if (shape.size() > 2) {
    const std::int64_t elements = *ElementCount(shape);
    axes.push_back({"slices of the first axis", shape[0], elements / shape[0], elements});
  }
  return axes;
}

std::vector<std::int64_t> DivisorsUpTo(std::int64_t number, std::int64_t limit) {
  std::vector<std::int64_t> divisors;
  for (std::int64_t divisor = 1; divisor <= std::min(number, limit); ++divisor) {
    if (number % divisor == 0) divisors.push_back(divisor);
  }
  return divisors;
}

bool MayBeRearranged(Inquiry& inquiry) {
  const PairSums& sums = inquiry.sums();
  if (!sums.finite()) return false;
  // Moving values keeps the norm, so the gap between the norms would remain.
  const WideFloat gap = SquaredGap(Sqrt(sums.actual_squares), Sqrt(sums.reference_squares));
  if (gap > kRemainingSquares * sums.diff_squares) return false;
  // Among more than a few values that moved, one lands far from the value that it replaces.
  const WideFloat largest = inquiry.best() ? inquiry.best()->max_abs_left : sums.max_abs;
  return inquiry.size() <= 256 || largest >= TypicalSpread(inquiry.Glance().reference);
}

bool ExplainsAnchor(const ValuePair& anchor, double source) {
  const double actual = anchor.actual.nearest();
  return SquaredGap(actual, source) <= SquaredGap(actual, anchor.reference.nearest()) / 16;
}

void TryRearrangements(Inquiry& inquiry, Cause cause,
                       const std::vector<Rearrangement>& candidates) {
  std::vector<Contender> contenders = ExplainAnchor(inquiry, candidates);
  PlayRound(inquiry, contenders, 2, 256);
  PlayRound(inquiry, contenders, 6, 64);
  PlayRound(inquiry, contenders, 32, 16);
  std::erase_if(contenders, [&](const Contender& each) { return FailsElsewhere(inquiry, each); });
  if (contenders.empty()) return;
  ProveRearrangement(inquiry, cause, *PickWinner(inquiry, contenders).candidate,
                     inquiry.TiledProof());
}

void ProveRearrangement(Inquiry& inquiry, Cause cause, const Rearrangement& candidate,
                        const Sample& sample) {
  const int width = Info(inquiry.suspect().reference.dtype()).values_per_element();
  const Undoing undoing = UndoOnSample(inquiry, {&candidate, width}, sample);
  const std::string where = undoing.everywhere ? "" : Cat("in some ", candidate.parts, ", ");
  inquiry.Conclude(cause, where + candidate.what, undoing.trial);
}

}  // namespace ckptest::detail

#include "diagnosis/damaged_run.h"

#include <algorithm>
#include <cmath>

#include "diagnosis/inquiry.h"
#include "diagnosis/run_edges.h"
#include "dtypes/type_text.h"
#include "tensor/data.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kShortestZeroRun = 8;
constexpr double kCertain = 1e6;  // A DamageScore that outweighs any gap.

// The root mean square error in the quieter parts of the glance: the noise under any damage.
double NoiseFloor(const Sample& glance) {
  const std::size_t length = std::clamp<std::size_t>(glance.size() / 4, 1, Inquiry::kGlanceRun);
  std::vector<WideFloat> levels;
  for (std::size_t first = 0; first + length <= glance.size(); first += length) {
    const PairSums sums = SumsOf(glance.Part(first, length));
    if (sums.finite() && sums.reference_squares > 0) levels.push_back(sums.diff_squares / length);
  }
  if (levels.empty()) return 0;
  std::ranges::sort(levels);
  return static_cast<double>(Sqrt(levels[levels.size() / 8]));
}

DamageScore ScoreAgainstNoise(double noise) {
  return [noise](double actual, double reference) {
    const double error = std::abs(actual - reference);
    if (!std::isfinite(error) || (noise == 0 && error > 0)) return kCertain;
    if (error <= 5 * noise || error <= std::abs(reference) / 4) return -1.0;
    return error > 200 * noise ? kCertain : 2.0;
  };
}

bool LiesPlainlyInFile(const Tensor& tensor) {
  const std::optional<Origin>& origin = DataOf(tensor).origin;
  return origin && origin->file && origin->offset;
}

Tensor FlatPart(const Tensor& tensor, Stretch stretch) {
  const DTypeInfo& info = Info(tensor.dtype());
  return MakeTensor({.dtype = info.dtype,
                     .shape = {stretch.length() / info.values_per_element()},
                     .bytes = Subrange(BytesOf(tensor), info.BytesOf(stretch.begin),
                                       info.BytesOf(stretch.length()))});
}

class RunSearch {
 public:
  explicit RunSearch(Inquiry& inquiry)
      : inquiry_(inquiry),
        total_(inquiry.sums()),
        size_(inquiry.size()),
        sampler_{Sampler(inquiry.suspect().actual, inquiry.worst().position),
                 Sampler(inquiry.suspect().reference, inquiry.worst().position)} {}

  std::optional<DamagedRun> Find() {
    const ValuePair& worst = inquiry_.worst();
    if (!sampler_.Reaches(worst.position)) return std::nullopt;
    if (worst.actual == 0) {
      if (auto run = ZerosAbout(worst.position)) return run;
    }
    const double noise = NoiseFloor(inquiry_.Glance());
    const DamageScore score = ScoreAgainstNoise(noise);
    if (total_.finite() && Square(noise) > kRemainingSquares * inquiry_.mean_square_error()) {
      return std::nullopt;
    }
    const std::int64_t gap = std::min<std::int64_t>(size_ / 128, 4096);
    const Stretch stretch = GrowRun(sampler_, size_, worst.position, gap, score);
    if (stretch.length() > (total_.finite() ? size_ / 2 : size_ - 1)) return std::nullopt;
    return Verify({stretch});
  }

 private:
  std::optional<DamagedRun> ZerosAbout(std::int64_t anchor) {
    const auto score = [](double actual, double) { return actual == 0 ? 1 : -kCertain; };
    const Stretch stretch = GrowRun(sampler_, size_, anchor, 0, score);
    if (stretch.length() < kShortestZeroRun || stretch.length() == size_) return std::nullopt;
    const std::optional<DamagedRun> run = Verify({stretch});
    return run && run->zeroed() ? run : std::nullopt;
  }

  // Strided and computed tensors can be many times slower to read than a file.
  bool CanAffordToRead(std::int64_t values) const {
    return values <= (1 << 26) || (LiesPlainlyInFile(inquiry_.suspect().actual) &&
                                   LiesPlainlyInFile(inquiry_.suspect().reference));
  }

  // Every value of the stretch: whole blocks in bulk, and the ragged ends one by one.
  PairSums Measure(Stretch stretch) {
    const Stretch bulk = {(stretch.begin + kMaxBlockValues - 1) / kMaxBlockValues * kMaxBlockValues,
                          stretch.end / kMaxBlockValues * kMaxBlockValues};
    if (bulk.length() < 4096) return SumsOf(sampler_.At(EveryPosition(stretch)));
    PairSums sums = SumsOf(sampler_.At(EveryPosition({stretch.begin, bulk.begin})));
    sums.Merge(MeasurePair(FlatPart(inquiry_.suspect().actual, bulk),
                           FlatPart(inquiry_.suspect().reference, bulk)));
    sums.Merge(SumsOf(sampler_.At(EveryPosition({bulk.end, stretch.end}))));
    return sums;
  }

  PairSums TotalWithout(const PairSums& inside) const {
    PairSums rest;
    rest.count = total_.count - inside.count;
    rest.diff_squares = total_.diff_squares - inside.diff_squares;
    rest.actual_squares = total_.actual_squares - inside.actual_squares;
    rest.reference_squares = total_.reference_squares - inside.reference_squares;
    rest.dot = total_.dot - inside.dot;
    rest.max_abs = total_.max_abs;
    return rest;
  }

  // Subtraction costs nothing, but cannot resolve a rest that is far smaller than the damage. Then
  // a sample gives the figure; unless the damage is so huge that more could hide in its rounding.
  PairSums MeasureRest(DamagedRun& run) {
    const PairSums by_subtraction = TotalWithout(run.inside);
    const WideFloat resolution = 1e-3 * run.inside.diff_squares;
    if (by_subtraction.diff_squares >= resolution) return by_subtraction;
    if (resolution > by_subtraction.reference_squares / 100 && sampler_.ReachesAll() &&
        CanAffordToRead(size_)) {
      PairSums rest = Measure({0, run.stretch.begin});
      rest.Merge(Measure({run.stretch.end, size_}));
      return rest;
    }
    Positions positions;
    const Stretch reach = sampler_.reach();
    for (const Stretch side :
         {Stretch{reach.begin, run.stretch.begin}, {run.stretch.end, reach.end}}) {
      const std::int64_t share =
          16384 * side.length() / (reach.length() - run.stretch.length() + 1);
      const Positions spread = SpreadRuns(side, share + 1, 16);
      positions.insert(positions.end(), spread.begin(), spread.end());
    }
    run.rest_sampled = std::ssize(positions) < by_subtraction.count;
    return SumsOf(sampler_.At(positions));
  }

  // Noise has its loud spots too: its own outliers, and the block in which a quantiser meets one.
  bool StandsOut(const DamagedRun& run) {
    const PairSums& rest = run.rest;
    const PairSums& inside = run.inside;
    if (!inside.finite() || rest.diff_squares == 0) return true;
    const WideFloat noise = rest.diff_squares / rest.count;
    if (inside.diff_squares < 25 * noise * inside.count) return false;
    if (inside.count < 8 && inside.diff_squares < 32 * noise * size_) return false;
    if (inside.count > 2 * kMaxBlockValues) return true;
    const std::int64_t anchor = inquiry_.worst().position;
    const Stretch near = {std::max<std::int64_t>(0, anchor - kMaxBlockValues),
                          std::min(size_, anchor + kMaxBlockValues)};
    return inside.max_abs >= SumsOf(sampler_.At(EveryPosition(near))).reference_max_abs / 4;
  }

  std::optional<DamagedRun> Verify(DamagedRun run) {
    const WideFloat needed = total_.finite() ? (1 - kRemainingSquares) * total_.diff_squares : 0;
    if (run.stretch.length() * total_.max_abs * total_.max_abs < needed) return std::nullopt;
    if (!CanAffordToRead(run.stretch.length())) return std::nullopt;
    run.inside = Measure(run.stretch);
    if (run.inside.diff_squares < needed || run.inside.actual_nonfinite < total_.actual_nonfinite) {
      return std::nullopt;
    }
    run.rest = MeasureRest(run);
    if (run.rest.count == 0 || !IsRecognisable(run.rest.distance()) || !StandsOut(run)) {
      return std::nullopt;
    }
    return run;
  }

  Inquiry& inquiry_;
  const PairSums& total_;
  std::int64_t size_;
  PairSampler sampler_;
};

}  // namespace

// In a quantised block that is only partly zeroed, the zeros are not exact.
bool DamagedRun::zeroed() const {
  return stretch.length() >= kShortestZeroRun && inside.finite() &&
         inside.actual_squares <= inside.reference_squares / 100;
}

std::optional<DamagedRun> FindDamagedRun(Inquiry& inquiry) { return RunSearch(inquiry).Find(); }

std::string FileRangeText(const Tensor& tensor, Stretch stretch) {
  if (!LiesPlainlyInFile(tensor)) return {};
  const std::optional<Origin>& origin = DataOf(tensor).origin;
  const DTypeInfo& info = Info(tensor.dtype());
  return Cat(" at bytes [", *origin->offset + info.BytesOf(stretch.begin), ", ",
             *origin->offset + info.BytesOf(stretch.end + info.block_values - 1), ") of ",
             PathText(origin->file->path().filename()));
}

std::string RunText(std::string_view what, const Tensor& tensor, const DamagedRun& run) {
  const auto place = [&](std::int64_t at) {
    return PositionText(tensor.dtype(), tensor.shape(), at);
  };
  const Stretch& stretch = run.stretch;
  const std::string where =
      stretch.length() == 1 ? Cat(" at ", place(stretch.begin))
                            : Cat(" from ", place(stretch.begin), " to ", place(stretch.end - 1));
  return Cat(what, where, ", ", Count(stretch.length(), "value"), FileRangeText(tensor, stretch),
             "; elsewhere, ", RemainderText(run.rest.distance(), run.rest_sampled));
}

}  // namespace ckptest::detail

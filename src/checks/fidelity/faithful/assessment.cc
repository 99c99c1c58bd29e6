#include "checks/fidelity/faithful/assessment.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "checks/comparison/pair_text.h"
#include "checks/fidelity/float_rounding.h"
#include "dtypes/dtype_table.h"
#include "measure/span.h"
#include "measure/value_stats.h"
#include "models/token_tables.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// Times the bound of the whole. A quantiser may sacrifice a row that matters little to the layer's
// output, but no token is unimportant.
constexpr double kAllowanceOfTokenRow = 1.25;
constexpr double kAllowanceOfOtherRow = 4;

constexpr double kNegligibleInTokenRow = 0.01;  // Of the error that an average row may have.
constexpr std::int64_t kRowsForEachSpared = 128;

// Rounding is not biased much. A common factor further from 1 than this share of the bound is a
// wrong scale, even if the error as a whole is within the bound.
constexpr double kBiasOfBound = 0.35;

bool HasRowForEachToken(const Counterpart& pair) {
  return IsTokenTable(pair.name) || std::ranges::any_of(pair.other_names, IsTokenTable);
}

std::string NonFiniteText(const Tensor& subject, const PairSums& sums) {
  const bool is_ours = sums.actual_nonfinite > 0;
  return Cat(Count(is_ours ? sums.actual_nonfinite : sums.reference_nonfinite, "non-finite value"),
             is_ours ? "" : " in the source", "; first ",
             PlaceText(subject.dtype(), subject.shape(), sums.first_nonfinite));
}

std::string DeviationText(const Deviation& deviation) {
  return Cat("relerr ", FigureBeside(deviation.relerr, deviation.bound), " > ",
             FigureBeside(deviation.bound, deviation.relerr));
}

// "2 of 8 experts fail: at worst, expert 3 has relerr 1 > 0.1"
std::string PartsText(const PartFailures& failures, std::string_view noun) {
  return Cat(Count(failures.count), " of ", Count(failures.parts, noun),
             failures.count == 1 ? " fails: " : " fail: at worst, ", noun, ' ', failures.worst,
             failures.is_worst_zero ? " is all zero, with " : " has ",
             DeviationText(failures.worst_deviation));
}

Assessment OfPlain(const Counterpart& pair, const FloatRounding& done) {
  const PairSums& sums = done.sums();
  PairSums finite = sums;
  finite.actual_nonfinite = finite.reference_nonfinite = 0;
  const Distance distance = finite.distance();
  const bool is_float = Info(pair.subject.dtype()).kind == DTypeKind::kFloat;
  Assessment result = {
      {distance.relerr, UnitRoundoff(is_float ? pair.subject.dtype() : DType::kF64)}, distance.cos};
  if (done.Holds(pair)) {
    result.deviation.bound = std::max(result.deviation.bound, distance.relerr);
    return result;
  }
  result.sums = sums;
  result.severity = sums.nonfinite_differ ? HUGE_VAL : distance.relerr;
  const std::int64_t first = done.first_offender()->position;
  const std::string row = HasRowForEachToken(pair) && pair.subject.shape().size() == 2
                              ? Cat(", first in row ", first / pair.subject.shape()[1])
                              : "";
  result.offence = sums.nonfinite_differ
                       ? NonFiniteText(pair.subject, sums)
                       : Cat(is_float ? "is not the source rounded to its type" : "differs", row,
                             ": relerr ", Figure(distance.relerr), "; most ",
                             PlaceText(pair.subject.dtype(), pair.subject.shape(), sums.worst));
  return result;
}

// A row of tiny values can vanish beside the scale of the whole, and be no loss.
PartFailures RowsThatMatter(const NoiseTally& done) {
  const PartFailures& rows = done.rows();
  if (rows.count == 0) return rows;
  // Where it is known at what size a row's own scales underflow, its bound allows for that.
  const Noise& noise = done.plan().noise;
  const bool may_vanish = noise.underflow == 0 || noise.group == Noise::kWholeTensor;
  const bool is_table = done.plan().row_allowance == kAllowanceOfTokenRow;
  const double share = !is_table ? 1 : may_vanish ? kNegligibleInTokenRow : 0;
  const double noise_of_row =
      std::pow(share * done.whole().bound, 2) *
      static_cast<double>(done.sums().reference_squares * done.plan().row / done.sums().count);
  const bool are_spared = rows.count <= rows.parts / kRowsForEachSpared &&
                          done.plan().spares_rows && rows.are_all_sparable;
  return are_spared || rows.largest_error < noise_of_row ? PartFailures() : rows;
}

Assessment OfQuantised(const Tensor& subject, const NoiseTally& done) {
  const NoisePlan& plan = done.plan();
  const bool is_transposed = plan.noise.is_transposed;
  const PairSums& sums = done.sums();
  const Deviation whole = done.whole();
  Assessment result = {whole, sums.distance().cos};
  const double factor =
      sums.reference_squares == 0 ? 1 : static_cast<double>(sums.dot / sums.reference_squares);
  const double bias = whole.bound * (kBiasOfBound + whole.bound / 2 +
                                     3 / std::sqrt(static_cast<double>(sums.count)));
  const PartFailures rows = RowsThatMatter(done);
  if (sums.finite() && sums.reference_max_abs > 0 && plan.noise.of_peak > 0) {
    result.overshoot =
        static_cast<double>(sums.max_abs) / (plan.noise.of_peak * sums.reference_max_abs);
  }
  const PartFailures& experts = done.experts();
  const std::string most = "; most " + PlaceText(subject.dtype(), subject.shape(), sums.worst);
  // The fewer parts are to blame, the more it tells to name them.
  if (!sums.finite()) {
    result.offence = NonFiniteText(subject, sums);
  } else if (experts.count > 0 && (experts.count < experts.parts || whole.holds())) {
    result.offence = PartsText(experts, "expert") + most;
  } else if (rows.count > 0 && (16 * rows.count <= rows.parts || whole.holds())) {
    result.offence = PartsText(rows, is_transposed ? "column" : "row") + most;
  } else if (!whole.holds()) {
    result.offence = Cat(DeviationText(whole), ", cos ", FigureBeside(result.cos, 1), most);
  } else if (std::abs(factor - 1) > bias) {
    result.offence = Cat("is scaled by ", FigureBeside(factor, 1), ", which rounding cannot do");
  } else {
    return result;
  }
  result.severity =
      sums.finite()
          ? std::max({whole.relerr, rows.worst_deviation.relerr, experts.worst_deviation.relerr})
          : HUGE_VAL;
  result.is_only_noisy = sums.finite();
  if (!is_transposed) result.sums = sums;
  return result;
}

}  // namespace

void PlanAssessment(const Counterpart& pair, const Leeway& leeway, Jobs& jobs,
                    std::function<void(Assessment)> finish) {
  const bool is_plain = IsPlain(pair.subject);
  if (is_plain && leeway.rescaled == 0) {
    return jobs.Add({pair.subject, pair.source}, FloatRounding(pair),
                    [pair, finish](const FloatRounding& done) { finish(OfPlain(pair, done)); });
  }
  Noise noise = NoiseOf(pair);
  if (!is_plain) {
    noise.of_peak *= leeway.slack;
    noise.of_value *= leeway.slack;
  }
  noise.of_value = std::hypot(noise.of_value, leeway.rescaled);

  const Tensor subject = noise.is_transposed ? pair.subject.Transposed() : pair.subject;
  Tensor source = noise.is_transposed ? pair.source.Transposed() : pair.source;
  if (source.dtype() != DType::kBF16 && source.dtype() != DType::kF16) {
    source = source.Cast(DType::kF32);
  }
  const Shape shape = subject.shape();
  NoisePlan plan = {subject.dtype(), source.dtype(), noise, 0, subject.size(), RowValuesOf(shape)};
  const bool is_table = HasRowForEachToken(pair) && !noise.is_transposed;
  plan.row_allowance = is_table ? kAllowanceOfTokenRow : kAllowanceOfOtherRow;
  plan.spares_rows = leeway.spares_rows && !is_table;
  if (plan.row > 0 && shape.size() > 2 &&
      SpanOf(std::nullopt, pair.name, subject, source).kind != Span::kWhole) {
    plan.expert = plan.size / shape[0];
  }
  if (noise.group == Noise::kWholeTensor) {
    const ValueStats stats = ScanOne({source}, ValueStats{source.dtype()});
    plan.whole_peak = std::max({0.0, stats.max, -stats.min});
  }
  jobs.Add({subject, source}, NoiseTally(plan), [subject, leeway, finish](NoiseTally& done) {
    done.Close();
    Assessment result = OfQuantised(subject, done);
    result.rescaled = leeway.rescaled;
    finish(std::move(result));
  });
}

Assessment Assess(const Counterpart& pair, const Leeway& leeway, double sample) {
  Assessment result;
  RunJobs(1, [&](std::size_t, Jobs& jobs) {
    jobs.sample = sample;
    PlanAssessment(pair, leeway, jobs, [&](Assessment done) { result = std::move(done); });
  });
  return result;
}

}  // namespace ckptest::detail

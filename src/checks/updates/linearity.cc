#include "checks/updates/linearity.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "checks/updates/step.h"
#include "measure/value_stats.h"
#include "measure/wide_float.h"
#include "text/findings.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

// The step of one run.
struct RateRun {
  double rate = 0;
  WideFloat norm = 0;
  std::vector<WideFloat> norms;        // Of each tensor, in name order.
  std::vector<std::string> nonfinite;  // The tensors that have such values.

  bool measurable() const { return nonfinite.empty() && norm > 0; }
};

void ValidateRates(const std::map<double, Checkpoint>& runs) {
  for (const auto& [rate, after] : runs) {
    if (std::isfinite(rate) && rate > 0) continue;
    throw UsageError(Cat("UpdateScalesLinearly: a learning rate must be positive and finite, not ",
                         Exact(rate)));
  }
  if (runs.size() < 2) {
    throw UsageError(Cat("UpdateScalesLinearly needs runs at two learning rates or more, and has ",
                         runs.size()));
  }
}

RateRun MeasureRateRun(double rate, const Checkpoint& after, const Checkpoint& before) {
  const Checkpoint step =
      StepBetween("UpdateScalesLinearly", before, {"the run at lr " + Exact(rate), after});
  const std::vector<std::string> names = step.names();
  const std::vector<ValueStats> stats = StatsOfEach(step);
  RateRun run{rate, 0, {}, {}};
  WideFloat squares = 0;
  std::int64_t values = 0;
  for (std::size_t i = 0; i < stats.size(); ++i) {
    values += stats[i].count;
    squares += stats[i].squares;
    run.norms.push_back(Sqrt(stats[i].squares));
    if (stats[i].nonfinite > 0) run.nonfinite.push_back(names[i]);
  }
  if (values == 0) throw UsageError("UpdateScalesLinearly: the checkpoints have no values");
  run.norm = Sqrt(squares);
  return run;
}

// How much the norm of the step for each unit of rate differs from that of the first run.
double RelativeChange(const RateRun& run, const RateRun& first) {
  return static_cast<double>((run.norm / run.rate) / (first.norm / first.rate) - 1);
}

// The tensor whose own step is furthest from that of the first run, scaled.
std::string FurthestTensorLine(const RateRun& run, const RateRun& first,
                               const std::vector<std::string>& names) {
  const auto expected = [&](std::size_t i) { return first.norms[i] / first.rate * run.rate; };
  const auto gap = [&](std::size_t i) { return Abs(run.norms[i] - expected(i)); };
  std::size_t worst = 0;
  for (std::size_t i = 1; i < names.size(); ++i) {
    if (gap(i) > gap(worst)) worst = i;
  }
  const auto moved = static_cast<double>(run.norms[worst]);
  const auto due = static_cast<double>(expected(worst));
  return Line(Cat("furthest off: ", NameText(names[worst]), " moved by ", FigureBeside(moved, due),
                  ", not ", FigureBeside(due, moved)),
              2);
}

std::string RateRunText(const RateRun& run, const RateRun& first, double limit) {
  const std::string label = Cat("lr ", Exact(run.rate), ": ");
  if (!run.nonfinite.empty()) {
    return Cat(label, "the step is not finite in ", NamesText(run.nonfinite));
  }
  if (run.norm == 0) return label + "the weights did not move";
  const std::string text = Cat(label, "the step's norm is ", Figure(static_cast<double>(run.norm)),
                               ", or ", Figure(static_cast<double>(run.norm / run.rate)), " x lr");
  if (&run == &first || !first.measurable()) return text;
  const double change = std::abs(RelativeChange(run, first));
  return Cat(
      text, ", a change of ",
      change > limit ? Cat(FigureBeside(change, limit), " > ", Exact(limit)) : Figure(change));
}

}  // namespace

Verdict JudgeLinearity(const std::map<double, Checkpoint>& runs, const Checkpoint& before,
                       double max_relative_change) {
  ValidateRates(runs);
  std::vector<RateRun> measured;
  measured.reserve(runs.size());
  for (const auto& [rate, after] : runs) measured.push_back(MeasureRateRun(rate, after, before));

  const RateRun& first = measured.front();
  const auto change_of = [&](const RateRun& run) { return std::abs(RelativeChange(run, first)); };
  const bool measurable = std::all_of(measured.begin(), measured.end(),
                                      [](const RateRun& run) { return run.measurable(); });
  const RateRun* worst = &first;
  for (const RateRun& run : measured) {
    if (measurable && change_of(run) > change_of(*worst)) worst = &run;
  }
  if (measurable && change_of(*worst) <= max_relative_change) {
    return Holds(Cat("where the largest change over ", Count(std::ssize(runs), "run"), " is ",
                     Figure(change_of(*worst))));
  }

  std::string text = measurable
                         ? Cat("where the run at lr ", Exact(worst->rate), " is out of proportion")
                         : "where not every run has a step to measure";
  for (const RateRun& run : measured) {
    text += Line(RateRunText(run, first, max_relative_change));
    if (measurable && &run == worst) text += FurthestTensorLine(run, first, before.names());
  }
  return Violated(text);
}

}  // namespace ckptest::detail

#include "checks/trace/logits.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "checks/comparison/pair_text.h"
#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "measure/bounds.h"
#include "tensor/data.h"
#include "tensor/values.h"
#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::size_t kTopTokens = 3;

void RequireLogits(const Tensor& tensor) {
  RequireReadable(tensor);
  const Shape shape = tensor.shape();
  if (!shape.empty() && shape.back() > 1 && tensor.size() > 0 &&
      Info(tensor.dtype()).kind != DTypeKind::kComplex)
    return;
  throw UsageError(Cat(TypeText(tensor.dtype(), shape),
                       " cannot be logits, which are real, and have rows of two values or more "
                       "along the last axis"));
}

// Calls visit(place, logit) for each of a row.
void ForEachLogit(const Tensor& logits, std::int64_t row, const auto& visit) {
  const std::int64_t width = logits.shape().back();
  std::vector<double> values;
  for (std::int64_t at = 0; at < width; at += std::ssize(values)) {
    values.resize(std::min(kValuesPerRead, width - at));
    logits.Read(row * width + at, values);
    for (std::int64_t i = 0; i < std::ssize(values); ++i) visit(at + i, values[i]);
  }
}

// "262 (0.41), 13 (0.2), 7 (0.08)"
std::string TopTokensText(const Tensor& logits, std::int64_t row, const LogitsSide& side) {
  using Token = std::pair<double, std::int64_t>;
  std::vector<Token> top;
  ForEachLogit(logits, row, [&](std::int64_t place, double logit) {
    if (logit == -HUGE_VAL || (top.size() == kTopTokens && logit <= top.back().first)) return;
    top.emplace(std::ranges::upper_bound(top, logit, std::greater(), &Token::first), logit, place);
    top.resize(std::min(top.size(), kTopTokens));
  });
  std::vector<std::string> tokens;
  for (const auto& [logit, place] : top)
    tokens.push_back(Cat(place, " (", Figure(side.ProbabilityOf(logit)), ")"));
  return Join(tokens, ", ");
}

class LogitsExplanation {
 public:
  LogitsExplanation(Tensor actual, Tensor reference, const LogitsBounds& bounds)
      : actual_(std::move(actual)),
        reference_(std::move(reference)),
        bounds_(bounds),
        tally_(MeasureLogits(actual_, reference_)) {}

  bool holds() const { return tally_.broken == 0 && !is_far() && !disagrees(); }

  std::string Text() const {
    if (tally_.first_broken) return BrokenText(tally_.first_broken->row);
    const bool is_one = tally_.rows == 1;
    std::string text = Cat("whose ", Count(tally_.rows, "row"), is_one ? " has " : " have ",
                           FigureText("kl", tally_.mean_kl(), bounds_.kl, " > "), ", ",
                           FigureText("max_kl", tally_.max_kl(), bounds_.max_kl, " > "), " and ",
                           FigureText("top1", tally_.top1(), bounds_.top1, " < "));
    if (holds()) return text;
    if (tally_.disagreeing > 0 && !is_one)
      text += Cat("; the top token differs in ", Count(tally_.disagreeing, "row"));
    for (const LogitsStretch& row : is_far() ? tally_.worst : tally_.worst_disagreeing) {
      if (row.kl > 0 || !row.agrees()) text += RowLines(row);
    }
    const std::string cause = Cause();
    return cause.empty() ? text : text + Line("likely cause: " + cause);
  }

 private:
  bool is_far() const {
    return tally_.mean_kl() > bounds_.kl.value_or(HUGE_VAL) ||
           tally_.max_kl() > bounds_.max_kl.value_or(HUGE_VAL);
  }
  bool disagrees() const { return tally_.top1() < bounds_.top1.value_or(0); }

  static std::string FigureText(std::string_view name, double value, std::optional<double> bound,
                                std::string_view beyond) {
    const bool is_beyond = bound && (beyond == " > " ? value > *bound : value < *bound);
    return is_beyond ? Cat(name, ' ', FigureBeside(value, *bound), beyond, Exact(*bound))
                     : Cat(name, ' ', Figure(value));
  }

  std::string RowName(std::int64_t row) const {
    Shape outer = actual_.shape();
    outer.pop_back();
    return Cat("row ", outer.size() > 1 ? PositionText(DType::kU8, outer, row) : Cat(row));
  }

  std::string RowLines(const LogitsStretch& row) const {
    return Line(Cat(RowName(row.row), " has kl ", Figure(row.kl),
                    "; its top tokens, with their probabilities, are")) +
           Line("actual:    " + TopTokensText(actual_, row.row, row.actual), 2) +
           Line("reference: " + TopTokensText(reference_, row.row, row.reference), 2);
  }

  std::string BrokenText(std::int64_t row) const {
    std::string fault;
    for (const auto& [side, logits] :
         {std::pair("the subject", actual_), std::pair("the reference", reference_)}) {
      bool is_masked = true;
      ForEachLogit(logits, row, [&, side = side](std::int64_t place, double logit) {
        is_masked = is_masked && logit == -HUGE_VAL;
        if (fault.empty() && !(logit < HUGE_VAL))
          fault = Cat(side, " has ", Figure(logit), " at token ", place);
      });
      if (fault.empty() && is_masked) fault = Cat(side, " has every token masked with -inf");
    }
    return Cat("where ", Count(tally_.broken), " of ", Count(tally_.rows, "row"),
               tally_.broken == 1 ? " is" : " are", " no distribution; the first is ", RowName(row),
               ", in which ", fault);
  }

  // Each is stated only if undoing it takes away nine tenths of the kl.
  std::string Cause() const {
    if (std::isinf(tally_.mean_kl()))
      return "a token is masked with -inf that the reference allows";
    const auto undone = [&](std::string_view what, const Tensor& actual, const Tensor& reference) {
      const double kl = MeasureLogits(actual, reference).mean_kl();
      return kl < tally_.mean_kl() / 10 ? Cat(what, "; undone, kl is ", Figure(kl)) : "";
    };
    std::string cause;
    if (const std::optional<double> factor = FactorInWorstRow()) {
      cause = undone(
          Cat("the logits are scaled by ", FigureBeside(*factor, 1), ", as by a temperature"),
          1 / *factor * actual_, reference_);
    }
    const std::int64_t rows = actual_.shape().size() > 1 ? actual_.shape().rbegin()[1] : 1;
    for (const int late : {1, 0}) {
      if (!cause.empty() || rows < 3 || tally_.top1() > 0.5) break;
      cause = undone(
          Cat("each row holds the logits of the position ", late == 1 ? "before" : "after", " it"),
          actual_.Slice(-2, late, rows - 1 + late), reference_.Slice(-2, 1 - late, rows - late));
    }
    return cause;
  }

  // The ratio of the spreads, if the two sides rank the tokens alike.
  std::optional<double> FactorInWorstRow() const {
    const LogitsStretch& row = tally_.worst[0];
    if (!row.agrees()) return std::nullopt;
    const auto depth_of = [&](const Tensor& logits, const LogitsSide& side) {
      double sum = 0;
      ForEachLogit(logits, row.row, [&](std::int64_t, double logit) {
        sum += logit > -1e4 ? side.peak - logit : 0;
      });
      return sum;
    };
    const double factor = depth_of(actual_, row.actual) / depth_of(reference_, row.reference);
    return std::isnormal(factor) ? std::optional(factor) : std::nullopt;
  }

  Tensor actual_;
  Tensor reference_;
  LogitsBounds bounds_;
  LogitsTally tally_;
};

}  // namespace

void LogitsBounds::Validate() const {
  if (!kl && !max_kl && top1.value_or(0) == 0) {
    throw UsageError(
        "the tolerance has no bound; give kl, max_kl or a top1 above 0, as in {.kl = 1e-3}");
  }
  for (const auto& [name, bound] : {std::pair("kl", kl), std::pair("max_kl", max_kl)})
    RequireErrorBound(name, bound);
  if (top1 && !(*top1 >= 0 && *top1 <= 1)) {
    throw UsageError("the bound on top1 is a share from 0 to 1, and it is " + Exact(*top1));
  }
}

std::string LogitsBounds::Text() const {
  std::vector<std::string> bounds;
  if (kl) bounds.push_back("kl <= " + Exact(*kl));
  if (max_kl) bounds.push_back("max_kl <= " + Exact(*max_kl));
  if (top1) bounds.push_back("top1 >= " + Exact(*top1));
  return Join(bounds, ", ");
}

LogitsTally MeasureLogits(const Tensor& actual, const Tensor& reference) {
  RequireLogits(actual);
  RequireLogits(reference);
  if (actual.shape() != reference.shape()) {
    throw UsageError(
        "logits cannot be compared: " +
        ShapesText({actual.dtype(), actual.shape()}, {reference.dtype(), reference.shape()}));
  }
  return ScanOne({actual, reference},
                 LogitsTally(actual.dtype(), reference.dtype(), actual.shape().back()));
}

Verdict JudgeLogits(const Tensor& actual, const Tensor& reference, const LogitsBounds& bounds) {
  RequireLogits(reference);
  if (actual.shape() != reference.shape()) {
    return Violated("where " + ShapesText({actual.dtype(), actual.shape()},
                                          {reference.dtype(), reference.shape()}));
  }
  const LogitsExplanation explanation(actual, reference, bounds);
  return {explanation.holds(), [explanation](Voice) { return explanation.Text(); }};
}

}  // namespace ckptest::detail

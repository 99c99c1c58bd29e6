#include "checks/trace/activations.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>

#include "dtypes/dtype_table.h"
#include "measure/pair_sums.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kFewestActivations = 8;
constexpr std::int64_t kActivationsToScreen = 4096;

struct Activation {
  std::string_view name;
  double (*apply)(double);
};

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

constexpr Activation kActivations[] = {
    {"ReLU", [](double x) { return std::max(x, 0.0); }},
    {"ReLU6", [](double x) { return std::clamp(x, 0.0, 6.0); }},
    {"GELU", [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
    {"GELU's tanh approximation",
     [](double x) {
       return x * Sigmoid(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x));
     }},
    {"QuickGELU", [](double x) { return x * Sigmoid(1.702 * x); }},
    {"SiLU", [](double x) { return x * Sigmoid(x); }},
    {"sigmoid", Sigmoid},
    {"tanh", [](double x) { return std::tanh(x); }},
};

struct ActivationFit {
  std::string_view name;
  double relerr;
};

// The function that takes `input` to `output` best, if it leaves a tenth of `error` or less.
std::optional<ActivationFit> FitActivation(const Tensor& input, const Tensor& output,
                                           double error) {
  const auto start_of = [](const Tensor& tensor) {
    return tensor.Reshaped({-1}).Slice(0, 0, std::min(tensor.size(), kActivationsToScreen));
  };
  const Tensor from = start_of(input).InMemory();
  const Tensor to = start_of(output).InMemory();
  const Activation& best = *std::ranges::min_element(kActivations, {}, [&](const Activation& each) {
    return MeasurePair(from.Map(each.apply), to).distance().relerr;
  });
  const double relerr = MeasurePair(input.Map(best.apply), output).distance().relerr;
  if (!(relerr <= std::min(error, 0.5) / 10)) return std::nullopt;
  return ActivationFit{best.name, relerr};
}

}  // namespace

std::string ActivationCauseText(const JudgedComparison& judged, const ComparedTensor& bad,
                                const ComparedTensor* before) {
  const Tensor actual = judged.actual.at(bad.name);
  const Tensor reference = judged.reference.at(bad.name);
  if (!bad.comparable() || !bad.sums.finite() || bad.size() < kFewestActivations ||
      bad.sums.max_abs == 0 || bad.sums.actual_squares == 0 || bad.sums.reference_squares == 0 ||
      bad.size() != ElementCount(bad.actual().shape)) {
    return "";
  }
  const double error = bad.sums.distance().relerr;
  if (const auto fit = FitActivation(actual, reference, error)) {
    return Cat("likely cause: a ", fit->name, " is missing; with it, relerr is ",
               Figure(fit->relerr));
  }
  if (const auto fit = FitActivation(reference, actual, error)) {
    return Cat("likely cause: a ", fit->name,
               " is applied that the reference lacks; with it there too, relerr is ",
               Figure(fit->relerr));
  }
  if (before == nullptr || before->actual().shape != bad.actual().shape ||
      before->size() != bad.size())
    return "";
  const auto ours = FitActivation(judged.actual.at(before->name), actual, error);
  const auto theirs = FitActivation(judged.reference.at(before->name), reference, error);
  if (!ours || !theirs || ours->name == theirs->name) return "";
  return Cat("likely cause: the activation is ", ours->name, ", and the reference's is ",
             theirs->name);
}

}  // namespace ckptest::detail

#include "checks/updates/rules.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "checks/updates/optimizer_kernels.h"
#include "ckptest/summary.h"
#include "dtypes/dtype_table.h"
#include "dtypes/type_text.h"
#include "tensor/data.h"
#include "tensor/formula.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

constexpr std::string_view kMuonCaveat =
    "PyTorch's Muon iterates in BF16 and this reference in double, so a sound step has a relerr of "
    "0.01 to 0.13";

constexpr const char* kLostState = "the optimizer has lost its state: this is a first step";

void RequireNotNegative(std::string_view name, double value) {
  RequireHyperParameter(name, value, value >= 0, "a finite number, 0 or more");
}

void ValidateSettings(const AdamRule& adam) {
  const AdamW& adamw = adam.settings;
  RequireNotNegative("AdamW's lr", adamw.lr);
  RequireNotNegative("AdamW's eps", adamw.eps);
  RequireNotNegative("AdamW's weight_decay", adamw.weight_decay);
  for (const auto& [name, beta] :
       {std::pair("AdamW's beta1", adamw.beta1), std::pair("AdamW's beta2", adamw.beta2)}) {
    RequireHyperParameter(name, beta, beta >= 0 && beta < 1, "0 or more, and below 1");
  }
}

void ValidateSettings(const Sgd& sgd) {
  RequireNotNegative("Sgd's lr", sgd.lr);
  RequireNotNegative("Sgd's momentum", sgd.momentum);
  RequireNotNegative("Sgd's weight_decay", sgd.weight_decay);
  RequireHyperParameter("Sgd's dampening", sgd.dampening, true, "finite");
  if (sgd.nesterov && (sgd.momentum == 0 || sgd.dampening != 0)) {
    throw UsageError("Sgd's nesterov needs a momentum above 0, and no dampening");
  }
}

void ValidateSettings(const MuonRule& rule) {
  const Muon& muon = rule.settings;
  RequireNotNegative("Muon's lr", muon.lr);
  RequireNotNegative("Muon's momentum", muon.momentum);
  RequireNotNegative("Muon's weight_decay", muon.weight_decay);
  RequireNotNegative("Muon's eps", rule.eps);
  RequireHyperParameter("Muon's ns_steps", muon.ns_steps, muon.ns_steps >= 0 && muon.ns_steps < 100,
                        "from 0 to 99");
}

using StepKernel = std::function<void(const StepInputs&, std::span<double>)>;

// The parameter is read only if it is given.
Tensor LazyStep(const std::optional<Tensor>& param, const Tensor& grad, const ParameterState& state,
                StepKernel kernel) {
  std::vector<Tensor> inputs;
  std::vector<const double * StepInputs::*> fields;
  for (const auto& [input, field] :
       {std::pair(param, &StepInputs::params), std::pair(std::optional(grad), &StepInputs::grads),
        std::pair(state.first_moment, &StepInputs::first_moment),
        std::pair(state.second_moment, &StepInputs::second_moment),
        std::pair(state.largest_second_moment, &StepInputs::largest_second_moment)}) {
    if (!input) continue;
    inputs.push_back(*input);
    fields.push_back(field);
  }
  return Elementwise(std::move(inputs),
                     [fields, kernel = std::move(kernel)](std::span<const double* const> runs,
                                                          std::span<double> out) {
                       StepInputs in;
                       for (std::size_t i = 0; i < runs.size(); ++i) in.*fields[i] = runs[i];
                       kernel(in, out);
                     });
}

std::optional<Tensor> IfItDecays(double weight_decay, const Tensor& param) {
  return weight_decay != 0 ? std::optional(param) : std::nullopt;
}

Tensor StepUnder(const AdamRule& adam, const Tensor& param, const Tensor& grad,
                 const ParameterState& state) {
  AdamW adamw = adam.settings;
  const double coupled = adam.is_decoupled ? 0 : std::exchange(adamw.weight_decay, 0);
  const double step = static_cast<double>(state.steps) + 1;
  const BiasCorrections corrections = {1 - std::pow(adamw.beta1, step),
                                       1 - std::pow(adamw.beta2, step)};
  return LazyStep(IfItDecays(adamw.weight_decay, param),
                  coupled != 0 ? grad + coupled * param : grad, state,
                  [adamw, corrections](const StepInputs& in, std::span<double> out) {
                    AdamUpdate(adamw, corrections, in, out);
                  });
}

Tensor StepUnder(const Sgd& sgd, const Tensor& param, const Tensor& grad,
                 const ParameterState& state) {
  // torch.optim neither reads the buffer nor dampens without a momentum.
  return LazyStep(IfItDecays(sgd.weight_decay, param), grad,
                  sgd.momentum != 0 ? state : ParameterState(),
                  [sgd](const StepInputs& in, std::span<double> out) { SgdUpdate(sgd, in, out); });
}

// A quintic Newton-Schulz iteration, on a matrix that is no taller than it is wide.
Tensor Orthogonalised(const MuonRule& rule, const Tensor& wide) {
  const auto [a, b, c] = rule.coefficients;
  const Summary summary = Summarize(wide);
  const double factor = summary.nonfinite > 0 ? NAN : 1 / std::max(summary.l2_norm, rule.eps);
  Tensor x = (factor * wide).InMemory();
  for (int i = 0; i < rule.settings.ns_steps; ++i) {
    const Tensor gram = MatMul(x, x.Transposed().InMemory()).InMemory();
    const Tensor polynomial = (b * gram + c * MatMul(gram, gram)).InMemory();
    x = (a * x + MatMul(polynomial, x)).InMemory();
  }
  return x;
}

Tensor StepUnder(const MuonRule& rule, const Tensor& param, const Tensor& grad,
                 const ParameterState& state) {
  if (param.size() == 0) return 0.0 * param;
  const Muon& muon = rule.settings;
  const Tensor fresh = (1 - muon.momentum) * grad;
  const Tensor buffer = state.first_moment ? fresh + muon.momentum * *state.first_moment : fresh;
  const Tensor direction = (muon.nesterov ? fresh + muon.momentum * buffer : buffer).InMemory();

  const auto rows = static_cast<double>(param.shape()[0]);
  const auto columns = static_cast<double>(param.shape()[1]);
  const Tensor orthogonal = rows > columns
                                ? Orthogonalised(rule, direction.Transposed()).Transposed()
                                : Orthogonalised(rule, direction);
  const double ratio = muon.match_rms_adamw ? 0.2 * std::sqrt(std::max(rows, columns))
                                            : std::sqrt(std::max(1.0, rows / columns));
  const Tensor step = -muon.lr * ratio * orthogonal;
  return muon.weight_decay != 0 ? step - muon.lr * muon.weight_decay * param : step;
}

std::vector<Variant> AdamVariants(const AdamRule& adam, const Tensor& param, const Tensor& grad,
                                  ParameterState state) {
  std::vector<Variant> variants;
  if (adam.settings.weight_decay != 0) {
    AdamRule other = adam;
    other.is_decoupled = !adam.is_decoupled;
    variants.push_back(
        {adam.is_decoupled
             ? "weight decay alone explains it: it was added to the gradient, as Adam does, and "
               "AdamW does not"
             : "weight decay alone explains it: it was decoupled, as AdamW's is, and Adam's is not",
         StepUnder(other, param, grad, state)});
    other.settings.weight_decay = 0;
    variants.push_back({"weight decay alone explains it: the step has none",
                        StepUnder(other, param, grad, state)});
  }
  if (state.first_moment) variants.push_back({kLostState, StepUnder(adam, param, grad, {})});
  if (!state.first_moment) state.first_moment = state.second_moment = 0.0 * grad;
  const std::int64_t step = state.steps + 1;
  for (const std::int64_t wrong : {step - 1, step + 1}) {
    if (wrong == 0) continue;
    state.steps = wrong - 1;
    variants.push_back({Cat("the step count is off by one: the bias correction is that of step ",
                            wrong, ", not ", step),
                        StepUnder(adam, param, grad, state)});
  }
  return variants;
}

UpdateNotes NotesOn(const AdamRule& adam, const Tensor& param, const Tensor& grad,
                    const ParameterState& state) {
  const AdamW& adamw = adam.settings;
  const bool is_linear = adam.is_decoupled || adamw.weight_decay == 0;
  return {[=] { return AdamVariants(adam, param, grad, state); }, adamw.lr,
          is_linear ? std::optional(adamw.weight_decay) : std::nullopt};
}

UpdateNotes NotesOn(const Sgd& sgd, const Tensor& param, const Tensor& grad,
                    const ParameterState& state) {
  const auto variants = [=] {
    return std::vector<Variant>{{kLostState, StepUnder(sgd, param, grad, {})}};
  };
  const double kept = state.first_moment && sgd.momentum != 0 ? 1 - sgd.dampening : 1;
  return {variants, sgd.lr * (sgd.nesterov ? 1 + sgd.momentum : kept), sgd.weight_decay};
}

UpdateNotes NotesOn(const MuonRule& rule, const Tensor&, const Tensor&, const ParameterState&) {
  return {{}, rule.settings.lr, rule.settings.weight_decay, kMuonCaveat};
}

}  // namespace

void RequireHyperParameter(std::string_view name, double value, bool fits,
                           std::string_view demand) {
  if (fits && std::isfinite(value)) return;
  throw UsageError(Cat(name, " must be ", demand, ", not ", Exact(value)));
}

void Validate(const StepRule& rule) {
  std::visit([](const auto& optimizer) { ValidateSettings(optimizer); }, rule.optimizer);
}

void RequireSuited(const StepRule& rule, const std::string& name, const Tensor& param) {
  const bool is_matrix =
      param.shape().size() == 2 && Info(param.dtype()).kind != DTypeKind::kComplex;
  if (is_matrix || !std::holds_alternative<MuonRule>(rule.optimizer)) return;
  throw UsageError(Cat("Muon takes only real matrices, and ", Quoted(name), " is ",
                       TypeText(param.dtype(), param.shape()),
                       "; leave it out with Select or Except"));
}

Tensor UpdateOf(const StepRule& rule, const Tensor& param, const Tensor& grad,
                const ParameterState& state) {
  const Tensor downhill = rule.maximize ? -grad : grad;
  const auto step = [&](const auto& optimizer) {
    TensorData data = DataOf(StepUnder(optimizer, param, downhill, state));
    data.update_notes =
        std::make_shared<const UpdateNotes>(NotesOn(optimizer, param, downhill, state));
    return MakeTensor(std::move(data));
  };
  return std::visit(step, rule.optimizer);
}

}  // namespace ckptest::detail

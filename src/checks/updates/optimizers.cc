#include "ckptest/optimizers.h"

#include <cmath>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "checks/updates/optimizer_kernels.h"
#include "tensor/data.h"
#include "tensor/formula.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

void RequireHyperParameter(std::string_view name, double value, bool fits, std::string_view rule) {
  if (fits && std::isfinite(value)) return;
  throw UsageError(Cat(name, " must be ", rule, ", not ", Exact(value)));
}

void RequireNotNegative(std::string_view name, double value) {
  RequireHyperParameter(name, value, value >= 0, "a finite number, 0 or more");
}

void ValidateAdamW(const AdamW& adamw) {
  RequireNotNegative("AdamW's lr", adamw.lr);
  RequireNotNegative("AdamW's eps", adamw.eps);
  RequireNotNegative("AdamW's weight_decay", adamw.weight_decay);
  for (const auto& [name, beta] :
       {std::pair("AdamW's beta1", adamw.beta1), std::pair("AdamW's beta2", adamw.beta2)}) {
    RequireHyperParameter(name, beta, beta >= 0 && beta < 1, "0 or more, and below 1");
  }
}

void ValidateSgd(const Sgd& sgd) {
  RequireNotNegative("Sgd's lr", sgd.lr);
  RequireNotNegative("Sgd's momentum", sgd.momentum);
  RequireNotNegative("Sgd's weight_decay", sgd.weight_decay);
  RequireHyperParameter("Sgd's dampening", sgd.dampening, true, "finite");
  if (sgd.nesterov && (sgd.momentum == 0 || sgd.dampening != 0)) {
    throw UsageError("Sgd's nesterov needs a momentum above 0, and no dampening");
  }
}

using StepKernel = std::function<void(const StepInputs&, std::span<double>)>;

// `operands` are the parameters, the gradients, and then up to two moments.
Checkpoint LazyStep(std::string_view what, const std::vector<Checkpoint>& operands, bool decays,
                    const StepKernel& kernel) {
  const auto on_values = [decays, kernel](std::span<const double* const> in,
                                          std::span<double> out) {
    const double* params = decays ? in.front() : nullptr;
    if (decays) in = in.subspan(1);
    kernel({in[0], params, in.size() > 1 ? in[1] : nullptr, in.size() > 2 ? in[2] : nullptr}, out);
  };
  RequireTensors(operands.front(), what);
  return ZipEach(what, operands, [decays, on_values](const std::string&, std::vector<Tensor> in) {
    // Without decay, the parameters need not be read.
    if (!decays) in.erase(in.begin());
    return Elementwise(std::move(in), on_values);
  });
}

}  // namespace
}  // namespace detail

Checkpoint ReferenceUpdate(const AdamW& adamw, const Checkpoint& params, const Checkpoint& grads,
                           std::optional<AdamState> state) {
  using namespace detail;
  ValidateAdamW(adamw);
  std::vector<Checkpoint> operands = {params, grads};
  BiasCorrections corrections;
  if (state) {
    RequireNotNegative("AdamState's step", static_cast<double>(state->step));
    const double step = static_cast<double>(state->step) + 1;
    corrections = {1 - std::pow(adamw.beta1, step), 1 - std::pow(adamw.beta2, step)};
    operands.insert(operands.end(), {state->exp_avg, state->exp_avg_sq});
  }
  return LazyStep(state ? "ReferenceUpdate(params, grads, exp_avg, exp_avg_sq)"
                        : "ReferenceUpdate(params, grads)",
                  operands, adamw.weight_decay != 0,
                  [adamw, corrections](const StepInputs& in, std::span<double> out) {
                    AdamUpdate(adamw, corrections, in, out);
                  });
}

Checkpoint ReferenceUpdate(const Sgd& sgd, const Checkpoint& params, const Checkpoint& grads,
                           std::optional<Checkpoint> momentum_buffer) {
  using namespace detail;
  ValidateSgd(sgd);
  std::vector<Checkpoint> operands = {params, grads};
  if (momentum_buffer) operands.push_back(*momentum_buffer);
  return LazyStep(momentum_buffer ? "ReferenceUpdate(params, grads, momentum_buffer)"
                                  : "ReferenceUpdate(params, grads)",
                  operands, sgd.weight_decay != 0, [sgd](StepInputs in, std::span<double> out) {
                    // torch.optim neither reads the buffer nor dampens without a momentum.
                    if (sgd.momentum == 0) in.first_moment = nullptr;
                    SgdUpdate(sgd, in, out);
                  });
}

Checkpoint RecoverGradient(const Checkpoint& update, double lr, double eps) {
  using namespace detail;
  RequireHyperParameter("RecoverGradient's lr", lr, lr > 0, "a finite number above 0");
  RequireHyperParameter("RecoverGradient's eps", eps, eps > 0, "a finite number above 0");
  RequireTensors(update, "RecoverGradient");
  return ViewEach(update, [lr, eps](const std::string&, const Tensor& tensor) {
    return Elementwise({tensor},
                       [lr, eps](std::span<const double* const> in, std::span<double> out) {
                         InvertFirstAdamUpdate(lr, eps, in[0], out);
                       });
  });
}

}  // namespace ckptest

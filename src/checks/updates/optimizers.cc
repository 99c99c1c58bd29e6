// Reference updates from hyper-parameters that a test states, and what prepares their gradients.
#include "ckptest/optimizers.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "checks/updates/optimizer_kernels.h"
#include "checks/updates/rules.h"
#include "ckptest/summary.h"
#include "ckptest/training.h"
#include "tensor/data.h"
#include "tensor/formula.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

Checkpoint UpdateOfEach(const StepRule& rule, const Checkpoint& params, const Checkpoint& grads,
                        const std::vector<NamedOperand>& moments, std::int64_t steps = 0) {
  constexpr std::string_view kCall = "ReferenceUpdate";
  Validate(rule);
  RequireTensors(params, kCall);
  std::vector<NamedOperand> operands = {{"params", params}, {"grads", grads}};
  operands.insert(operands.end(), moments.begin(), moments.end());
  if (rule.is_costly()) {
    // The operands are checked now, and each step is computed only when it is needed.
    const auto checked = [rule](const std::string& name, const std::vector<Tensor>& in) {
      RequireSuited(rule, name, in[0]);
      return in[0];
    };
    operands[0].checkpoint =
        ZipEach(kCall, operands, checked).MapTensors([](const std::string&, const Tensor& param) {
          return param;
        });
  }
  return ZipEach(kCall, operands, [rule, steps](const std::string&, const std::vector<Tensor>& in) {
    const auto moment = [&](std::size_t i) {
      return i < in.size() ? std::optional(in[i]) : std::nullopt;
    };
    return UpdateOf(rule, in[0], in[1], {steps, moment(2), moment(3)});
  });
}

std::vector<NamedOperand> BufferIfAny(std::optional<Checkpoint> buffer) {
  if (!buffer) return {};
  return {{"momentum_buffer", *std::move(buffer)}};
}

}  // namespace

Checkpoint MuonUpdate(const Muon& muon, const Checkpoint& params, const Checkpoint& grads,
                      std::optional<Checkpoint> momentum_buffer) {
  return UpdateOfEach({MuonRule{muon}}, params, grads, BufferIfAny(std::move(momentum_buffer)));
}

}  // namespace detail

Checkpoint ReferenceUpdate(const AdamW& adamw, const Checkpoint& params, const Checkpoint& grads,
                           std::optional<AdamState> state) {
  using namespace detail;
  if (!state) return UpdateOfEach({AdamRule{adamw}}, params, grads, {});
  RequireHyperParameter("AdamState's step", static_cast<double>(state->step), state->step >= 0,
                        "a finite number, 0 or more");
  return UpdateOfEach({AdamRule{adamw}}, params, grads,
                      {{"exp_avg", state->exp_avg}, {"exp_avg_sq", state->exp_avg_sq}},
                      state->step);
}

Checkpoint ReferenceUpdate(const Sgd& sgd, const Checkpoint& params, const Checkpoint& grads,
                           std::optional<Checkpoint> momentum_buffer) {
  return detail::UpdateOfEach({sgd}, params, grads,
                              detail::BufferIfAny(std::move(momentum_buffer)));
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

Checkpoint ClipByNorm(const Checkpoint& grads, double max_norm) {
  constexpr double kGuard = 1e-6;  // PyTorch's, against a norm of 0.
  if (!(max_norm >= 0)) {
    throw UsageError("ClipByNorm's max_norm must be 0 or more, not " + detail::Exact(max_norm));
  }
  detail::RequireTensors(grads, "ClipByNorm");
  const Summary all = Summarize(grads);
  const double factor = all.nonfinite > 0 ? NAN : std::min(1.0, max_norm / (all.l2_norm + kGuard));
  return factor == 1 ? grads : factor * grads;
}

}  // namespace ckptest

#include <cmath>
#include <cstddef>
#include <limits>

#include "checks/updates/optimizer_kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "checks/updates/optimizer_kernels_simd.cc"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace ckptest::detail::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// No formula here fuses a multiplication with an addition, so all CPUs give the same bits.

struct FirstAdamFormula {
  AdamW adamw;
  StepInputs in;

  // The bias corrections cancel the betas.
  template <class D>
  HWY_INLINE hn::Vec<D> At(D d, std::size_t i) const {
    const auto grad = hn::LoadU(d, in.grads + i);
    return hn::Div(hn::Mul(hn::Set(d, -adamw.lr), grad),
                   hn::Add(hn::Abs(grad), hn::Set(d, adamw.eps)));
  }
};

struct LaterAdamFormula {
  AdamW adamw;
  double step_size;
  double inverse_second_correction;
  StepInputs in;

  template <class D>
  static HWY_INLINE hn::Vec<D> Blend(D d, double beta, const double* old, hn::Vec<D> fresh) {
    return hn::Add(hn::Mul(hn::Set(d, beta), hn::LoadU(d, old)),
                   hn::Mul(hn::Set(d, 1 - beta), fresh));
  }

  template <class D>
  HWY_INLINE hn::Vec<D> At(D d, std::size_t i) const {
    const auto grad = hn::LoadU(d, in.grads + i);
    const auto first = Blend(d, adamw.beta1, in.first_moment + i, grad);
    auto second = Blend(d, adamw.beta2, in.second_moment + i, hn::Mul(grad, grad));
    if (in.largest_second_moment != nullptr) {
      // As torch.maximum, which keeps a NaN of either side.
      const auto largest = hn::LoadU(d, in.largest_second_moment + i);
      second = hn::IfThenElse(hn::Or(hn::Gt(largest, second), hn::IsNaN(largest)), largest, second);
    }
    const auto root = hn::Sqrt(hn::Mul(second, hn::Set(d, inverse_second_correction)));
    return hn::Div(hn::Mul(hn::Set(d, -step_size), first), hn::Add(root, hn::Set(d, adamw.eps)));
  }
};

template <class AdamFormula>
struct DecayedFormula {
  AdamFormula adam;

  template <class D>
  HWY_INLINE hn::Vec<D> At(D d, std::size_t i) const {
    if (adam.in.params == nullptr) return adam.At(d, i);
    const auto decay = hn::Set(d, adam.adamw.lr * adam.adamw.weight_decay);
    return hn::Sub(adam.At(d, i), hn::Mul(decay, hn::LoadU(d, adam.in.params + i)));
  }
};

struct SgdFormula {
  Sgd sgd;
  StepInputs in;

  template <class D>
  HWY_INLINE hn::Vec<D> At(D d, std::size_t i) const {
    const auto momentum = hn::Set(d, sgd.momentum);
    auto grad = hn::LoadU(d, in.grads + i);
    if (in.params != nullptr) {
      grad = hn::Add(grad, hn::Mul(hn::Set(d, sgd.weight_decay), hn::LoadU(d, in.params + i)));
    }
    auto direction = grad;
    if (in.first_moment != nullptr) {
      direction = hn::Add(hn::Mul(momentum, hn::LoadU(d, in.first_moment + i)),
                          hn::Mul(hn::Set(d, 1 - sgd.dampening), grad));
    }
    if (sgd.nesterov) direction = hn::Add(grad, hn::Mul(momentum, direction));
    return hn::Mul(hn::Set(d, -sgd.lr), direction);
  }
};

struct InverseAdamFormula {
  double lr;
  double eps;
  const double* updates;

  template <class D>
  HWY_INLINE hn::Vec<D> At(D d, std::size_t i) const {
    const auto update = hn::LoadU(d, updates + i);
    const auto room = hn::Sub(hn::Set(d, lr), hn::Abs(update));
    // Subtracting from zero, unlike negating, leaves no -0 where nothing moved.
    const auto grad = hn::Sub(hn::Zero(d), hn::Div(hn::Mul(update, hn::Set(d, eps)), room));
    return hn::IfThenElse(hn::Gt(room, hn::Zero(d)), grad,
                          hn::Set(d, std::numeric_limits<double>::quiet_NaN()));
  }
};

// The formula is a copy, so that the compiler knows that the stores leave its constants alone.
template <class Formula>
HWY_INLINE void Evaluate(const Formula formula, std::span<double> out) {
  const hn::ScalableTag<double> wide;
  const hn::CappedTag<double, 1> single;
  std::size_t i = 0;
  for (; i + hn::Lanes(wide) <= out.size(); i += hn::Lanes(wide)) {
    hn::StoreU(formula.At(wide, i), wide, out.data() + i);
  }
  for (; i < out.size(); ++i) hn::StoreU(formula.At(single, i), single, out.data() + i);
}

void AdamKernel(const AdamW& adamw, const BiasCorrections& corrections, const StepInputs& in,
                std::span<double> out) {
  if (in.first_moment == nullptr) {
    Evaluate(DecayedFormula<FirstAdamFormula>{{adamw, in}}, out);
  } else {
    const LaterAdamFormula later{adamw, adamw.lr / corrections.first, 1 / corrections.second, in};
    Evaluate(DecayedFormula<LaterAdamFormula>{later}, out);
  }
}

void SgdKernel(const Sgd& sgd, const StepInputs& in, std::span<double> out) {
  Evaluate(SgdFormula{sgd, in}, out);
}

void InverseAdamKernel(double lr, double eps, const double* update, std::span<double> out) {
  Evaluate(InverseAdamFormula{lr, eps, update}, out);
}

}  // namespace
}  // namespace ckptest::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ckptest::detail {

HWY_EXPORT(AdamKernel);
HWY_EXPORT(SgdKernel);
HWY_EXPORT(InverseAdamKernel);

void AdamUpdate(const AdamW& adamw, const BiasCorrections& corrections, const StepInputs& in,
                std::span<double> out) {
  HWY_DYNAMIC_DISPATCH(AdamKernel)(adamw, corrections, in, out);
}

void SgdUpdate(const Sgd& sgd, const StepInputs& in, std::span<double> out) {
  HWY_DYNAMIC_DISPATCH(SgdKernel)(sgd, in, out);
}

void InvertFirstAdamUpdate(double lr, double eps, const double* update, std::span<double> out) {
  HWY_DYNAMIC_DISPATCH(InverseAdamKernel)(lr, eps, update, out);
}

}  // namespace ckptest::detail
#endif

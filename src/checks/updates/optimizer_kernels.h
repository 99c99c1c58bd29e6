// The optimizers' formulas, over runs of values. Every input is as long as `out`.
#pragma once

#include <span>

#include "ckptest/optimizers.h"

namespace ckptest::detail {

// `params` may be null if there is no weight decay, and the state is null on a first step.
struct StepInputs {
  const double* grads = nullptr;
  const double* params = nullptr;
  const double* first_moment = nullptr;  // Adam's exp_avg, or SGD's momentum buffer.
  const double* second_moment = nullptr;
  const double* largest_second_moment = nullptr;  // Null without amsgrad.
};

// 1 - beta^step, for each of Adam's moments.
struct BiasCorrections {
  double first = 1;
  double second = 1;
};

void AdamUpdate(const AdamW& adamw, const BiasCorrections& corrections, const StepInputs& in,
                std::span<double> out);
void SgdUpdate(const Sgd& sgd, const StepInputs& in, std::span<double> out);
void InvertFirstAdamUpdate(double lr, double eps, const double* update, std::span<double> out);

}  // namespace ckptest::detail

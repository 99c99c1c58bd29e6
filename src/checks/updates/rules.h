// One parameter's step under each optimizer of torch.optim that is followed.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <variant>

#include "ckptest/training.h"

namespace ckptest::detail {

struct AdamRule {
  AdamW settings;
  bool is_decoupled = true;  // Otherwise the decay is added to the gradient, as plain Adam does.
  bool amsgrad = false;
};

struct MuonRule {
  Muon settings;
  std::array<double, 3> coefficients = {3.4445, -4.7750, 2.0315};
  double eps = 1e-7;
};

struct StepRule {
  std::variant<AdamRule, Sgd, MuonRule> optimizer;
  bool maximize = false;

  // Whether UpdateOf computes at once, and its result holds the values.
  bool is_costly() const { return std::holds_alternative<MuonRule>(optimizer); }
};

// Before the step. A first step has no moments.
struct ParameterState {
  std::int64_t steps = 0;
  std::optional<Tensor> first_moment = {};  // Adam's exp_avg, or a momentum buffer.
  std::optional<Tensor> second_moment = {};
  std::optional<Tensor> largest_second_moment = {};  // For amsgrad.
};

// These throw UsageError for a hyper-parameter that torch.optim would refuse.
void Validate(const StepRule& rule);
void RequireHyperParameter(std::string_view name, double value, bool fits, std::string_view demand);

// Throws UsageError if the rule does not apply to such a parameter.
void RequireSuited(const StepRule& rule, const std::string& name, const Tensor& param);

// after - before, with UpdateNotes. The operands have one shape.
Tensor UpdateOf(const StepRule& rule, const Tensor& param, const Tensor& grad,
                const ParameterState& state);

}  // namespace ckptest::detail

#include "checks/updates/saved_rules.h"

#include <cmath>
#include <utility>

#include "text/errors.h"
#include "text/json.h"
#include "text/names.h"
#include "text/text.h"
#include "text/word_list.h"

namespace ckptest::detail {
namespace {

// They choose a kernel, label a group, or belong to a scheduler, which has set `lr` already.
constexpr std::string_view kSettingsWithoutEffect =
    "foreach fused capturable differentiable name group_name initial_lr max_lr min_lr swa_lr "
    "lr_scale base_momentum max_momentum";

// Each field is taken out as it is understood.
class FieldTaker {
 public:
  FieldTaker(SavedFields fields, const Path& path, const std::string& owner)
      : fields_(std::move(fields)), path_(path), owner_(owner) {}

  [[noreturn]] void Refuse(std::string_view cause) const {
    ThrowArtifactError(path_, Cat("the optimizer's ", owner_, ' ', cause));
  }

  bool Has(const std::string& key) const {
    return fields_.plain.contains(key) || fields_.tensors.contains(key);
  }

  std::optional<Tensor> Moment(const std::string& key) {
    if (auto tensor = fields_.tensors.extract(key)) return tensor.mapped();
    if (const nlohmann::json value = Plain(key); !value.is_null()) RefuseValue(key, value);
    return std::nullopt;
  }

  double Number(const std::string& key) {
    if (!Has(key)) Refuse(Cat("has no ", key));
    if (auto tensor = fields_.tensors.extract(key)) {
      if (tensor.mapped().size() != 1) Refuse(Cat("has several values as its ", key));
      return tensor.mapped().item();
    }
    const nlohmann::json value = Plain(key);
    if (!value.is_number()) RefuseValue(key, value);
    return value.get<double>();
  }

  std::int64_t WholeNumber(const std::string& key, double most) {
    const double value = Number(key);
    if (!(value >= 0 && value <= most) || value != std::trunc(value)) RefuseValue(key, value);
    return static_cast<std::int64_t>(value);
  }

  // Releases of PyTorch that lack a flag behave as if it were false.
  bool Flag(const std::string& key) {
    const nlohmann::json value = Plain(key);
    if (!value.is_null() && !value.is_boolean()) RefuseValue(key, value);
    return value == true;
  }

  nlohmann::json Plain(const std::string& key) {
    auto field = fields_.plain.extract(key);
    return field ? std::move(field.mapped()) : nlohmann::json();
  }

  [[noreturn]] void RefuseValue(const std::string& key, const nlohmann::json& value) const {
    Refuse(Cat("has ", BriefJson(value), " as its ", key, ", which is not followed"));
  }

  std::vector<std::string> Left() const {
    std::vector<std::string> keys;
    const auto add = [&](const auto& fields) {
      for (const auto& field : fields) {
        if (!IsAnyOf(field.first, kSettingsWithoutEffect)) keys.push_back(field.first);
      }
    };
    add(fields_.plain);
    add(fields_.tensors);
    return keys;
  }

  void RequireNothingLeft(std::string_view kind) const {
    if (Left().empty()) return;
    Refuse(Cat(
        "has ", NamesText(Left(), 8), ", which torch.optim.", kind,
        " does not, and which may change the step; if it does not, save the optimizer without it"));
  }

 private:
  SavedFields fields_;
  const Path& path_;
  const std::string& owner_;
};

AdamRule TakeAdam(FieldTaker& group) {
  AdamRule adam = {{group.Number("lr"), group.Number("betas.0"), group.Number("betas.1"),
                    group.Number("eps"), group.Number("weight_decay")}};
  if (adam.settings.weight_decay != 0 && !group.Has("decoupled_weight_decay")) {
    group.Refuse(
        "has a weight decay, and does not say whether it is Adam's or AdamW's, which old releases "
        "of PyTorch save alike; set decoupled_weight_decay in each group before saving, or state "
        "the step with ReferenceUpdate(AdamW{...}, ...)");
  }
  adam.is_decoupled = group.Flag("decoupled_weight_decay");
  adam.amsgrad = group.Flag("amsgrad");
  return adam;
}

Sgd TakeSgd(FieldTaker& group) {
  return {group.Number("lr"), group.Number("momentum"), group.Number("weight_decay"),
          group.Flag("nesterov"), group.Number("dampening")};
}

MuonRule TakeMuon(FieldTaker& group) {
  const nlohmann::json adjustment = group.Plain("adjust_lr_fn");
  const bool matches_adamw = adjustment == "match_rms_adamw";
  if (!matches_adamw && !adjustment.is_null() && adjustment != "original")
    group.RefuseValue("adjust_lr_fn", adjustment);
  return {{group.Number("lr"), group.Number("momentum"), group.Flag("nesterov"),
           group.Number("weight_decay"), static_cast<int>(group.WholeNumber("ns_steps", 99)),
           matches_adamw},
          {group.Number("ns_coefficients.0"), group.Number("ns_coefficients.1"),
           group.Number("ns_coefficients.2")},
          group.Number("eps")};
}

// In the order of StepRule's alternatives.
std::string_view ClassOf(const StepRule& rule) {
  return std::array{"Adam", "SGD", "Muon"}[rule.optimizer.index()];
}

}  // namespace

// The file does not name the class. Each is told by a setting that no other of torch.optim has:
// RAdam's state, for one, is just like Adam's.
StepRule StepRuleOf(SavedFields settings, const Path& path, const std::string& owner) {
  FieldTaker group(std::move(settings), path, owner);
  StepRule rule;
  if (group.Has("amsgrad")) {
    rule.optimizer = TakeAdam(group);
  } else if (group.Has("dampening")) {
    rule.optimizer = TakeSgd(group);
  } else if (group.Has("ns_coefficients.0")) {
    rule.optimizer = TakeMuon(group);
  } else {
    group.Refuse(
        Cat("is not of torch.optim's Adam, AdamW, SGD or Muon, the only ones that are followed: it "
            "has ",
            NamesText(group.Left(), 12), "; write its mathematics with MapTensors"));
  }
  rule.maximize = !rule.is_costly() && group.Flag("maximize");
  group.RequireNothingLeft(ClassOf(rule));
  try {
    Validate(rule);
  } catch (const UsageError& error) {
    group.Refuse("is damaged: " + CauseOf(error, Voice::kCpp));
  }
  return rule;
}

ParameterState StateOf(const StepRule& rule, SavedFields saved, const Path& path,
                       const std::string& owner) {
  FieldTaker fields(std::move(saved), path, owner);
  ParameterState state;
  const auto* adam = std::get_if<AdamRule>(&rule.optimizer);
  if (adam == nullptr) {
    state.first_moment = fields.Moment("momentum_buffer");
  } else if (!fields.Left().empty()) {
    const auto required = [&](const std::string& key) {
      std::optional<Tensor> moment = fields.Moment(key);
      if (!moment) fields.Refuse(Cat("has no ", key, ", which Adam's step needs"));
      return moment;
    };
    state = {fields.WholeNumber("step", 0x1p53), required("exp_avg"), required("exp_avg_sq")};
    state.largest_second_moment = adam->amsgrad ? required("max_exp_avg_sq") : std::nullopt;
  }
  fields.RequireNothingLeft(ClassOf(rule));
  return state;
}

}  // namespace ckptest::detail

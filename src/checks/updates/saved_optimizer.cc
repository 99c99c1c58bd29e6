// SavedOptimizer: naming its parameters, and their next step.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "checks/updates/saved_rules.h"
#include "ckptest/training.h"
#include "dtypes/type_text.h"
#include "io/float_environment.h"
#include "tensor/data.h"
#include "text/errors.h"
#include "text/findings.h"
#include "text/first_lines.h"
#include "text/name_fixes.h"
#include "text/text.h"

namespace ckptest {
namespace detail {

struct SavedParameter {
  StepRule rule;
  ParameterState state;
};

struct SavedOptimizerData {
  std::map<std::string, SavedParameter> parameters;
  std::vector<std::shared_ptr<const Artifact>> artifacts;
  bool is_named_by_caller = false;
};

namespace {

std::string GroupLines(const SavedState& saved) {
  return FirstLines(saved.groups, 8, 1, [&](const SavedGroup& group) {
    const auto decay = group.settings.plain.find("weight_decay");
    const bool decays = decay != group.settings.plain.end() && decay->second != 0;
    return Cat("group ", &group - saved.groups.data(), " has ",
               Count(std::ssize(group.ids), "parameter"),
               decays ? ", with weight decay" : ", with no weight decay");
  });
}

// Group by group.
std::vector<std::string> ParameterNames(const SavedState& saved, std::vector<std::string> given) {
  std::vector<std::string> own;
  std::size_t count = 0;
  for (const SavedGroup& group : saved.groups) {
    own.insert(own.end(), group.names.begin(), group.names.end());
    count += group.ids.size();
  }
  const std::string optimizer = "the optimizer in " + PathText(saved.path);
  if (count == 0) throw UsageError(optimizer + " has no parameters");
  if (given.empty() && own.size() == count) return own;
  if (given.size() != count) {
    throw UsageError(
        Cat(optimizer, " has ", Count(count, "parameter"),
            given.empty() ? ", and only numbers them"
                          : Cat(", and was given ", Count(given.size(), "name")),
            ": give SavedOptimizer::From their `names`, group by group, in the order in which "
            "the optimizer was given them, without buffers, and a tied weight once",
            GroupLines(saved)));
  }
  const std::set<std::string> in_file(own.begin(), own.end());
  for (std::size_t i = 0; own.size() == count && i < count; ++i) {
    if (given[i] == own[i] || !in_file.contains(given[i])) continue;
    throw UsageError(Cat(optimizer, " calls its parameter ", i, ' ', Quoted(own[i]),
                         ", and `names` has ", Quoted(given[i]), " there; leave `names` out"));
  }
  return given;
}

SavedOptimizerData ReadSavedOptimizer(const Checkpoint& run, std::string_view key,
                                      std::vector<std::string> given) {
  SavedState saved = ReadSavedState(run, key);
  std::vector<StepRule> rules;
  for (const SavedGroup& group : saved.groups) {
    rules.push_back(StepRuleOf(group.settings, saved.path, Cat("group ", rules.size())));
  }
  SavedOptimizerData data = {{}, DataOf(run).artifacts, !given.empty()};
  const std::vector<std::string> names = ParameterNames(saved, std::move(given));
  for (std::size_t i = 0; i < rules.size(); ++i) {
    for (const std::string& id : saved.groups[i].ids) {
      const std::string& name = names[data.parameters.size()];
      auto fields = saved.by_id.extract(id);
      ParameterState state = StateOf(rules[i], fields ? std::move(fields.mapped()) : SavedFields(),
                                     saved.path, "state of " + Quoted(name));
      if (data.parameters.emplace(name, SavedParameter{rules[i], std::move(state)}).second)
        continue;
      throw UsageError(Cat("two parameters of the optimizer in ", PathText(saved.path),
                           " are named ", Quoted(name)));
    }
  }
  if (!saved.by_id.empty()) {
    ThrowArtifactError(saved.path,
                       Cat("the optimizer has a state for ", Quoted(saved.by_id.begin()->first),
                           ", which is in none of its groups"));
  }
  return data;
}

// `operand` may hold others too.
void RequireNames(std::string_view role, const Checkpoint& operand,
                  const std::vector<std::string>& wanted, std::string_view advice) {
  const PairedNames names = PairNames(operand.names(), wanted);
  if (names.missing.empty()) return;
  const std::optional<NameFix> fix = FindNameFix(names.unexpected, names.missing, names.shared);
  throw UsageError(Cat("ReferenceUpdate needs each parameter of the optimizer in ", role,
                       ListNames("missing", names.missing),
                       Line(fix ? NameFixText(*fix, Voice::kCpp) : advice)));
}

// With no gradient, the parameter is frozen.
class NextStep {
 public:
  NextStep(std::shared_ptr<const SavedOptimizerData> optimizer, CheckpointEntry param,
           std::optional<CheckpointEntry> grad)
      : optimizer_(std::move(optimizer)),
        saved_(optimizer_->parameters.at(param.name)),
        param_(std::move(param)),
        grad_(std::move(grad)) {}

  // One that is lazy is made now, and so checked now.
  CheckpointEntry Entry() const {
    if (param_.make || (grad_ && grad_->make)) {
      return param_.As(param_.name, *this, 1 + param_.make_calls + (grad_ ? grad_->make_calls : 0));
    }
    if (!saved_.rule.is_costly() || !grad_) return param_.As(param_.name, (*this)());
    RequireFit(param_.Resolve(), grad_->Resolve());
    return param_.As(param_.name, *this, 1);
  }

  Tensor operator()() const {
    const Tensor param = param_.Resolve();
    if (!grad_) return 0.0 * param;
    const Tensor grad = grad_->Resolve();
    RequireFit(param, grad);
    return UpdateOf(saved_.rule, param, grad, saved_.state);
  }

 private:
  void RequireFit(const Tensor& param, const Tensor& grad) const {
    const auto require = [&](const std::optional<Tensor>& other, std::string_view where) {
      if (!other || (other->shape() == param.shape() && other->size() == param.size())) return;
      throw UsageError(Cat("ReferenceUpdate: ", Quoted(param_.name), " is ",
                           TypeText(param.dtype(), param.shape()), " in params, and ",
                           TypeText(other->dtype(), other->shape()), " in ", where));
    };
    require(grad, "grads");
    const ParameterState& state = saved_.state;
    for (const auto& moment :
         {state.first_moment, state.second_moment, state.largest_second_moment}) {
      require(moment,
              optimizer_->is_named_by_caller
                  ? "the optimizer's state; are `names` in the optimizer's order, group by group?"
                  : "the optimizer's state");
    }
    RequireSuited(saved_.rule, param_.name, param);
  }

  std::shared_ptr<const SavedOptimizerData> optimizer_;
  const SavedParameter& saved_;
  CheckpointEntry param_;
  std::optional<CheckpointEntry> grad_;
};

}  // namespace
}  // namespace detail

SavedOptimizer SavedOptimizer::From(const Checkpoint& run, std::string_view key,
                                    std::vector<std::string> names) {
  const detail::DefaultFloatEnvironment environment;
  SavedOptimizer optimizer;
  optimizer.data_ = std::make_shared<const detail::SavedOptimizerData>(
      detail::ReadSavedOptimizer(run, key, std::move(names)));
  return optimizer;
}

Checkpoint ReferenceUpdate(const SavedOptimizer& optimizer, const Checkpoint& params,
                           const Checkpoint& grads) {
  using namespace detail;
  const auto& parameters = optimizer.data_->parameters;
  const auto has_moved = [](const auto& named) {
    return named.second.state.first_moment.has_value();
  };
  const bool any_has_moved = std::ranges::any_of(parameters, has_moved);
  std::vector<std::string> all;
  std::vector<std::string> trained;
  for (const auto& named : parameters) {
    all.push_back(named.first);
    if (has_moved(named) || !any_has_moved) trained.push_back(named.first);
  }
  RequireNames("params", params, all, "if they lie under a key, such as \"model\", use Under");
  RequireNames(
      "grads", grads, trained,
      "if one is frozen, give it a gradient of zeros, and leave it out of the update with Except");

  CheckpointData update;
  for (const auto* artifacts :
       {&DataOf(params).artifacts, &DataOf(grads).artifacts, &optimizer.data_->artifacts}) {
    for (const auto& artifact : *artifacts) update.AddArtifact(artifact);
  }
  for (const std::string& name : all) {
    const CheckpointEntry* grad = DataOf(grads).Find(name);
    update.entries.push_back(NextStep(optimizer.data_, *DataOf(params).Find(name),
                                      grad ? std::optional(*grad) : std::nullopt)
                                 .Entry());
  }
  return MakeCheckpoint(std::move(update));
}

}  // namespace ckptest

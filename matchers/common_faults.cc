#include <map>
#include <utility>

#include "checks/mutations/damage.h"
#include "ckptest/matchers/mutations.h"
#include "dtypes/dtype_table.h"
#include "tensor/data.h"
#include "text/text.h"

namespace ckptest {
namespace detail {
namespace {

using Mutant = std::optional<Checkpoint>;  // Nullopt: the fault does not fit.
using TensorFault = std::function<Mutant(const std::string& name, const Tensor&)>;

bool IsWeightMatrix(const Tensor& tensor) {
  const DTypeKind kind = Info(tensor.dtype()).kind;
  return (kind == DTypeKind::kFloat || kind == DTypeKind::kQuantised) &&
         tensor.shape().size() >= 2 && tensor.size() >= 1024;
}

// Offers `fault` each readable tensor until one fits. Weight matrices come first, and it starts in
// the middle, since the first and last names are often special: a tied head, a step counter.
Mutant OnFittingTensor(const Checkpoint& checkpoint, const TensorFault& fault) {
  const std::vector<CheckpointEntry>& entries = DataOf(checkpoint).entries;
  for (const bool matrices : {true, false}) {
    for (std::size_t i = 0; i < entries.size(); ++i) {
      const CheckpointEntry& entry = entries[(entries.size() / 2 + i) % entries.size()];
      const Tensor tensor = entry.Resolve();
      if (!DataOf(tensor).bytes || tensor.size() == 0) continue;
      if (IsWeightMatrix(tensor) != matrices) continue;
      if (Mutant mutant = fault(entry.name, tensor)) return mutant;
    }
  }
  return std::nullopt;
}

std::string UnusedName(const Checkpoint& checkpoint, std::string name) {
  while (checkpoint.contains(name)) name += "_old";
  return name;
}

// Not Except, which would read the name as a glob.
Checkpoint WithoutEntry(const Checkpoint& checkpoint, const std::string& name) {
  CheckpointData data = DataOf(checkpoint);
  std::erase_if(data.entries, [&](const CheckpointEntry& entry) { return entry.name == name; });
  return MakeCheckpoint(std::move(data));
}

Mutant DropOneTensor(const Checkpoint& good) {
  if (DataOf(good).entries.size() < 2) return std::nullopt;
  return OnFittingTensor(
      good, [&](const std::string& name, const Tensor&) { return WithoutEntry(good, name); });
}

Mutant RenameOneTensor(const Checkpoint& good) {
  return OnFittingTensor(good, [&](const std::string& name, const Tensor& tensor) {
    const std::string new_name = UnusedName(good, name);
    // As if its file called it so: Dequantized follows the name that a tensor is stored under.
    TensorData renamed = DataOf(tensor);
    if (renamed.origin) renamed.origin->name = new_name;
    return WithoutEntry(good.With(new_name, MakeTensor(std::move(renamed))), name);
  });
}

Mutant AddStrayTensor(const Checkpoint& good) {
  return OnFittingTensor(good, [&](const std::string& name, const Tensor& tensor) {
    return good.With(UnusedName(good, name), tensor);
  });
}

Mutant SwapTwoTensors(const Checkpoint& good) {
  std::map<std::pair<DType, Shape>, std::string> first_of_type;
  return OnFittingTensor(good, [&](const std::string& name, const Tensor& tensor) -> Mutant {
    const auto [first, is_new] = first_of_type.try_emplace({tensor.dtype(), tensor.shape()}, name);
    if (is_new) return std::nullopt;
    const Tensor other = good.at(first->second);
    if (!VisiblyDiffer(tensor, other)) return std::nullopt;
    return good.With(name, other).With(first->second, tensor);
  });
}

Mutation<Checkpoint> CheckpointFault(const std::string& name,
                                     const std::function<Mutant(const Checkpoint&)>& mutate) {
  const auto apply = [=](const Checkpoint& good) {
    Mutant mutant = mutate(good);
    if (!mutant) throw UsageError(Cat("the fault ", Quoted(name), " fits no tensor"));
    return *std::move(mutant);
  };
  return {name, apply, [=](const Checkpoint& good) { return mutate(good).has_value(); }};
}

Mutation<Checkpoint> DamageFault(const std::string& name,
                                 std::optional<Tensor> (*damage)(const Tensor&)) {
  return CheckpointFault(name, [=](const Checkpoint& good) {
    return OnFittingTensor(good, [&](const std::string& victim, const Tensor& tensor) {
      const std::optional<Tensor> damaged = damage(tensor);
      return damaged ? Mutant(good.With(victim, *damaged)) : std::nullopt;
    });
  });
}

}  // namespace
}  // namespace detail

std::vector<Mutation<Checkpoint>> CommonFaults() {
  using namespace detail;
  return {
      CheckpointFault("drop a tensor", DropOneTensor),
      CheckpointFault("rename a tensor", RenameOneTensor),
      CheckpointFault("add a stray tensor", AddStrayTensor),
      CheckpointFault("swap two tensors", SwapTwoTensors),
      DamageFault("write one NaN", WithOneNaN),
      DamageFault("write a burst of garbage", WithGarbageBurst),
      DamageFault("zero a run of values", WithZeroRun),
      DamageFault("zero a whole tensor", WithAllZero),
      DamageFault("transpose a matrix", WithStorageTransposed),
      DamageFault("exchange a tensor's halves", WithHalvesExchanged),
      DamageFault("scale a tensor by 2", WithValuesDoubled),
      DamageFault("shift a tensor by 1", WithOneAdded),
      DamageFault("narrow a tensor's precision", WithPrecisionLost),
  };
}

}  // namespace ckptest

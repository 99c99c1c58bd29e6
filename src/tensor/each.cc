// Views on every tensor of one checkpoint, or of several in step.
#include <algorithm>
#include <iterator>
#include <utility>

#include "dtypes/type_text.h"
#include "tensor/data.h"
#include "text/findings.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

using Operands = std::vector<NamedOperand>;

void RequireSameNames(std::string_view what, const NamedOperand& first, const NamedOperand& other) {
  const std::vector<std::string> wanted = first.checkpoint.names();
  const std::vector<std::string> found = other.checkpoint.names();
  if (wanted == found) return;
  throw UsageError(Cat(what, " needs operands with the same names, and those of ", other.role,
                       " differ from those of ", first.role,
                       ListMissingAndUnexpected(PairNames(found, wanted), Voice::kCpp)));
}

void RequireNoClash(std::string_view what, const std::vector<Finding>& clashes) {
  if (clashes.empty()) return;
  throw UsageError(
      Cat(what, " needs operands with the same shapes, and these differ", ListFindings(clashes)));
}

// What the entries that are made on demand share.
struct Zip {
  std::string what;
  Operands operands;
  TensorsView view;

  // Nothing if the shapes clash, which it notes.
  Tensor TryMake(std::size_t index, std::vector<Finding>& clashes) const {
    const std::string& name = DataOf(operands[0].checkpoint).entries[index].name;
    std::vector<Tensor> tensors;
    for (const NamedOperand& operand : operands) {
      const Tensor& last =
          tensors.emplace_back(DataOf(operand.checkpoint).entries[index].Resolve());
      const Tensor& first = tensors[0];
      if (DataOf(last).shape == DataOf(first).shape && last.size() == first.size()) continue;
      clashes.push_back(
          {name, Cat(TypeText(first.dtype(), first.shape()), " in ", operands[0].role, ", and ",
                     TypeText(last.dtype(), last.shape()), " in ", operand.role)});
      return {};
    }
    return view(name, tensors);
  }

  Tensor Make(std::size_t index) const {
    std::vector<Finding> clashes;
    Tensor tensor = TryMake(index, clashes);
    RequireNoClash(what, clashes);
    return tensor;
  }
};

}  // namespace

Checkpoint ViewEach(const Checkpoint& checkpoint, const TensorView& view) {
  return ZipEach("", {{"", checkpoint}},
                 [view](const std::string& name, const std::vector<Tensor>& one) {
                   return view(name, one[0]);
                 });
}

Checkpoint ZipEach(std::string_view what, const Operands& operands, const TensorsView& view) {
  CheckpointData data;
  for (const NamedOperand& operand : operands) {
    if (&operand != operands.data()) RequireSameNames(what, operands[0], operand);
    for (const auto& artifact : DataOf(operand.checkpoint).artifacts) data.AddArtifact(artifact);
  }

  const auto zip = std::make_shared<const Zip>(Zip{std::string(what), operands, view});
  const std::vector<CheckpointEntry>& entries = DataOf(operands.at(0).checkpoint).entries;
  std::vector<Finding> clashes;
  for (std::size_t index = 0; index < entries.size(); ++index) {
    bool is_made = false;
    int calls = 1;
    for (const NamedOperand& operand : operands) {
      is_made = is_made || DataOf(operand.checkpoint).entries[index].make;
      calls += DataOf(operand.checkpoint).entries[index].make_calls;
    }
    if (calls > kLongestChain) RefuseChain();
    const CheckpointEntry& entry = entries[index];
    data.entries.push_back(is_made
                               ? entry.As(
                                     entry.name, [zip, index] { return zip->Make(index); }, calls)
                               : entry.As(entry.name, zip->TryMake(index, clashes)));
  }
  RequireNoClash(what, clashes);
  return MakeCheckpoint(std::move(data));
}

}  // namespace ckptest::detail

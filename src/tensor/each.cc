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

void RequireSameNames(std::string_view what, const std::vector<Checkpoint>& operands,
                      std::size_t index) {
  const std::vector<std::string> wanted = operands[0].names();
  const std::vector<std::string> found = operands[index].names();
  if (wanted == found) return;
  throw UsageError(Cat(what, " needs operands with the same names, and operand ", index + 1,
                       " differs from the first, taken as the reference",
                       ListMissingAndUnexpected(PairNames(found, wanted), Voice::kCpp)));
}

void NoteShapeClash(const std::string& name, const std::vector<Tensor>& tensors,
                    std::vector<Finding>& clashes) {
  const TensorData& first = DataOf(tensors[0]);
  for (const Tensor& other : tensors) {
    if (DataOf(other).shape != first.shape || other.size() != tensors[0].size()) {
      clashes.push_back({name, Cat(TypeText(first.dtype, first.shape), " and ",
                                   TypeText(other.dtype(), other.shape()))});
      return;
    }
  }
}

void RequireNoClash(std::string_view what, const std::vector<Finding>& clashes) {
  if (clashes.empty()) return;
  throw UsageError(
      Cat(what, " needs operands with the same shapes, and these differ", ListFindings(clashes)));
}

std::vector<Tensor> ResolveRow(const std::vector<Checkpoint>& operands, std::size_t index) {
  std::vector<Tensor> tensors;
  tensors.reserve(operands.size());
  for (const Checkpoint& operand : operands) {
    tensors.push_back(DataOf(operand).entries[index].Resolve());
  }
  return tensors;
}

// What the entries that are made on demand share.
struct Zip {
  std::string what;
  std::vector<Checkpoint> operands;
  TensorsView view;

  Tensor Make(std::size_t index) const {
    const std::string& name = DataOf(operands[0]).entries[index].name;
    const std::vector<Tensor> tensors = ResolveRow(operands, index);
    std::vector<Finding> clashes;
    NoteShapeClash(name, tensors, clashes);
    RequireNoClash(what, clashes);
    return view(name, tensors);
  }
};

}  // namespace

Checkpoint ViewEach(const Checkpoint& checkpoint, const TensorView& view) {
  return ZipEach("", {checkpoint}, [view](const std::string& name, const std::vector<Tensor>& one) {
    return view(name, one[0]);
  });
}

Checkpoint ZipEach(std::string_view what, const std::vector<Checkpoint>& operands,
                   const TensorsView& view) {
  CheckpointData data;
  for (std::size_t index = 0; index < operands.size(); ++index) {
    if (index > 0) RequireSameNames(what, operands, index);
    for (const auto& artifact : DataOf(operands[index]).artifacts) data.AddArtifact(artifact);
  }
  const auto zip = std::make_shared<const Zip>(Zip{std::string(what), operands, view});
  const std::vector<CheckpointEntry>& entries = DataOf(operands.at(0)).entries;
  std::vector<Finding> clashes;
  for (std::size_t index = 0; index < entries.size(); ++index) {
    CheckpointEntry& entry = data.entries.emplace_back();
    entry.name = entries[index].name;
    bool is_made = false;
    int calls = 1;
    for (const Checkpoint& operand : operands) {
      is_made = is_made || DataOf(operand).entries[index].make;
      calls += DataOf(operand).entries[index].make_calls;
    }
    if (is_made) {
      if (calls > kLongestChain) RefuseChain();
      entry.make_calls = calls;
      entry.make = [zip, index] { return zip->Make(index); };
      continue;
    }
    const std::vector<Tensor> tensors = ResolveRow(operands, index);
    NoteShapeClash(entry.name, tensors, clashes);
    if (clashes.empty()) entry.tensor = view(entry.name, tensors);
  }
  RequireNoClash(what, clashes);
  return MakeCheckpoint(std::move(data));
}

}  // namespace ckptest::detail

#include "cli/selection.h"

#include <algorithm>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "checks/lock/lock_data.h"
#include "checks/lock/partition.h"
#include "ckptest/layout.h"
#include "cli/contents.h"
#include "models/layouts/gguf_layout.h"
#include "models/layouts/onnx_names.h"
#include "models/schemes/scale_conventions.h"
#include "tensor/name_views.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

bool IsConverted(const Checkpoint& checkpoint) { return IsGguf(checkpoint) || IsOnnx(checkpoint); }

void ApplyHuggingFaceLayout(std::vector<Checkpoint>& checkpoints) {
  if (std::ranges::none_of(checkpoints, IsConverted)) {
    throw UsageError("--hf-layout is for GGUF and ONNX files, and no input is one");
  }
  for (Checkpoint& checkpoint : checkpoints) {
    if (IsConverted(checkpoint)) checkpoint = InHuggingFaceLayout(checkpoint);
  }
}

std::vector<std::string> NamesOfAll(const Inputs& inputs) {
  std::vector<std::string> names = inputs.lock ? inputs.lock->names() : std::vector<std::string>();
  for (const Checkpoint& checkpoint : inputs.checkpoints) {
    for (const CheckpointEntry& entry : DataOf(checkpoint).entries) names.push_back(entry.name);
  }
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

[[noreturn]] void ThrowNothingSelected(std::string_view subject) {
  throw UsageError(Cat("--select, --except and --part leave no tensor of ", subject));
}

Inputs ByGlobs(Inputs inputs, const Selection& selection) {
  if (selection.select.empty() && selection.except.empty()) return inputs;
  const GlobFilter filter = {GlobsOf(selection.select), GlobsOf(selection.except)};
  // A glob that matches on one side only is no mistake: it shows what is missing.
  if (!filter.select.empty()) RequireEachGlobMatches(NamesOfAll(inputs), filter.select);
  return Narrowed(std::move(inputs), [&](const std::string& name) { return filter.Keeps(name); });
}

// A weight that is cut off from its scales would look as if it had lost them.
Inputs InPart(Inputs inputs, PartNumber wanted) {
  const Lock* const lock = inputs.lock ? &*inputs.lock : nullptr;
  const std::vector<std::string> names = lock ? lock->names() : inputs.checkpoints[0].names();
  const std::vector<double> weights =
      lock ? PartitionWeights(*lock) : PartitionWeights(inputs.checkpoints[0]);
  std::map<std::string, double> joined;
  for (std::size_t i = 0; i < names.size(); ++i)
    joined[PayloadOrOwnName(names, names[i])] += weights[i];
  RequireEnoughToPart(wanted, joined.size());
  const Part part = PartitionByWeight(joined, wanted.count)[wanted.number - 1];
  return Narrowed(std::move(inputs), [&](const std::string& name) {
    return part.contains(PayloadOrOwnName(names, name));
  });
}

}  // namespace

Inputs Narrowed(Inputs inputs, const std::function<bool(const std::string&)>& keeps) {
  const auto is_kept = [&](const auto& entry) { return keeps(entry.name); };
  if (std::optional<Checkpoint>& tables = inputs.computed_tables) {
    tables = KeepIf(*tables, is_kept);
    if (DataOf(*tables).entries.empty()) tables.reset();
  }
  for (Checkpoint& checkpoint : inputs.checkpoints) {
    checkpoint = KeepIf(checkpoint, is_kept);
    if (DataOf(checkpoint).entries.empty())
      ThrowNothingSelected(PathText(ArtifactOf(checkpoint).path));
  }
  if (!inputs.lock) return inputs;
  Picks picks = PickKept(DataOf(*inputs.lock).names, {});
  std::erase_if(picks, std::not_fn(is_kept));
  if (picks.empty()) ThrowNothingSelected(LockText(*inputs.lock));
  inputs.lock = ViewOf(*inputs.lock, std::move(picks));
  return inputs;
}

Inputs Selected(Inputs inputs, const Selection& selection) {
  if (selection.dequantize) {
    for (Checkpoint& checkpoint : inputs.checkpoints) checkpoint = Dequantized(checkpoint);
  }
  if (selection.hf_layout) {
    if (IsGguf(inputs.checkpoints[0]))
      inputs.computed_tables = GgufLayout(inputs.checkpoints[0]).ComputedTables();
    ApplyHuggingFaceLayout(inputs.checkpoints);
  }
  if (const std::vector<std::string>& prefixes = selection.strip_prefixes; !prefixes.empty()) {
    for (Checkpoint& checkpoint : inputs.checkpoints)
      checkpoint = checkpoint.StripPrefixes(prefixes);
    if (inputs.lock) inputs.lock = inputs.lock->StripPrefixes(prefixes);
  }
  inputs = ByGlobs(std::move(inputs), selection);
  return selection.part ? InPart(std::move(inputs), *selection.part) : inputs;
}

void RequireEnoughToPart(PartNumber part, std::size_t tensors) {
  if (std::cmp_less_equal(part.count, tensors)) return;
  throw UsageError(Cat("--part cannot make ", Count(part.count, "part"), " of ",
                       Count(static_cast<std::int64_t>(tensors), "tensor"),
                       ": each part needs a tensor"));
}

}  // namespace ckptest::detail::cli

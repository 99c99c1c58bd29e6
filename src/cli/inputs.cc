#include "cli/inputs.h"

#include <algorithm>
#include <utility>

#include "checks/lock/lock_data.h"
#include "ckptest/layout.h"
#include "cli/progress.h"
#include "formats/gguf/gguf.h"
#include "tensor/name_views.h"
#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail::cli {
namespace {

bool IsSelected(const Selection& selection, const std::string& name) {
  const auto any_matches = [&](const std::vector<std::string>& globs) {
    return std::any_of(globs.begin(), globs.end(),
                       [&](const std::string& glob) { return GlobMatches(glob, name); });
  };
  return (selection.select.empty() || any_matches(selection.select)) &&
         !any_matches(selection.except);
}

// A misspelt glob among sound ones would otherwise leave its tensors unchecked.
void RequireEachGlobMatches(const std::vector<std::string>& globs,
                            const std::vector<Checkpoint>& inputs, const Lock* lock) {
  if (globs.empty()) return;
  std::vector<std::string> names = lock != nullptr ? lock->names() : std::vector<std::string>();
  for (const Checkpoint& input : inputs) {
    for (const CheckpointEntry& entry : DataOf(input).entries) names.push_back(entry.name);
  }
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  for (const std::string& glob : globs) {
    const auto matches = [&](const std::string& name) { return GlobMatches(glob, name); };
    if (std::none_of(names.begin(), names.end(), matches)) {
      throw UsageError(
          Cat("--select ", Quoted(glob), " selects no tensor", SuggestNames(glob, names)));
    }
  }
}

[[noreturn]] void ThrowNothingSelected(std::string_view subject) {
  throw UsageError(Cat("--select and --except leave no tensor of ", subject));
}

Checkpoint SelectedTensors(const Checkpoint& checkpoint, const Selection& selection) {
  if (selection.select.empty() && selection.except.empty()) return checkpoint;
  Checkpoint selected =
      KeepIf(checkpoint, [&](const auto& entry) { return IsSelected(selection, entry.name); });
  if (DataOf(selected).entries.empty()) ThrowNothingSelected(PathText(ArtifactOf(checkpoint).path));
  return selected;
}

Lock SelectedTensors(const Lock& lock, const Selection& selection) {
  const std::vector<std::string>& names = DataOf(lock).names;
  Picks picks;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (IsSelected(selection, names[i])) picks.push_back({i, names[i]});
  }
  if (picks.empty()) ThrowNothingSelected(LockText(lock));
  return ViewOf(lock, std::move(picks));
}

void ApplyHuggingFaceLayout(std::vector<Checkpoint>& inputs) {
  if (std::none_of(inputs.begin(), inputs.end(), IsGguf)) {
    throw UsageError("--hf-layout is for GGUF files, and no input is one");
  }
  for (Checkpoint& input : inputs) {
    if (IsGguf(input)) input = InHuggingFaceLayout(input);
  }
}

}  // namespace

std::vector<Checkpoint> OpenInputs(const std::vector<Path>& paths, const Settings& settings,
                                   Lock* lock) {
  const Progress progress("opening");
  const Selection& selection = settings.selection;
  std::vector<Checkpoint> inputs;
  inputs.reserve(paths.size());
  for (const Path& path : paths) inputs.push_back(Checkpoint::Open(path, settings.limits));

  if (selection.hf_layout) ApplyHuggingFaceLayout(inputs);
  if (!selection.strip_prefixes.empty()) {
    for (Checkpoint& input : inputs) input = input.StripPrefixes(selection.strip_prefixes);
    if (lock != nullptr) *lock = lock->StripPrefixes(selection.strip_prefixes);
  }
  RequireEachGlobMatches(selection.select, inputs, lock);
  for (Checkpoint& input : inputs) input = SelectedTensors(input, selection);
  if (lock != nullptr) *lock = SelectedTensors(*lock, selection);
  return inputs;
}

Checkpoint OpenInput(const Path& path, const Settings& settings, Lock* lock) {
  return OpenInputs({path}, settings, lock).front();
}

Checkpoint KeepIf(const Checkpoint& checkpoint,
                  const std::function<bool(const CheckpointEntry&)>& keep) {
  CheckpointData data = DataOf(checkpoint);
  std::erase_if(data.entries, [&](const CheckpointEntry& entry) { return !keep(entry); });
  return MakeCheckpoint(std::move(data));
}

const Artifact& ArtifactOf(const Checkpoint& checkpoint) {
  return *DataOf(checkpoint).artifacts.at(0);
}

bool IsGguf(const Checkpoint& checkpoint) { return ArtifactOf(checkpoint).format == kGgufFormat; }

std::int64_t TensorBytes(const Tensor& tensor) {
  const Bytes& bytes = DataOf(tensor).bytes;
  return bytes ? bytes->size() : 0;
}

std::int64_t FileBytes(const Checkpoint& checkpoint) {
  std::int64_t bytes = 0;
  for (const FilePtr& file : ArtifactOf(checkpoint).files) bytes += file->size();
  return bytes;
}

std::int64_t BytesOfOnePass(const Checkpoint& checkpoint) {
  // Compressed tensors are larger than what is read for them.
  const std::int64_t most = FileBytes(checkpoint);
  std::int64_t bytes = 0;
  for (const CheckpointEntry& entry : DataOf(checkpoint).entries) {
    bytes = std::min(most, bytes + TensorBytes(entry.Resolve()));
  }
  return bytes;
}

}  // namespace ckptest::detail::cli

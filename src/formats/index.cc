#include "formats/index.h"

#include <algorithm>
#include <memory>
#include <numeric>
#include <utility>

#include "text/text.h"

namespace ckptest::detail {
namespace {

// Sorting positions is much cheaper than sorting the tensors, which are large.
std::vector<std::size_t> PositionsByName(const std::vector<StoredTensor>& tensors) {
  std::vector<std::size_t> positions(tensors.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::stable_sort(positions.begin(), positions.end(),
                   [&](std::size_t a, std::size_t b) { return tensors[a].name < tensors[b].name; });
  return positions;
}

[[noreturn]] void RefuseDuplicateName(const Origin& first, const Origin& second) {
  std::string cause = Cat("duplicate tensor name ", Quoted(first.name));
  if (first.file && second.file && first.file != second.file) {
    cause += Cat(", in both ", PathText(first.file->path().filename()), " and ",
                 PathText(second.file->path().filename()));
  }
  ThrowArtifactError(first.artifact->path, cause);
}

}  // namespace

Checkpoint MakeCheckpoint(Index index) {
  const auto artifact = std::make_shared<Artifact>(std::move(index.artifact));
  artifact->tensor_names.reserve(index.tensors.size());
  std::vector<CheckpointEntry> entries;
  entries.reserve(index.tensors.size());
  for (const std::size_t position : PositionsByName(index.tensors)) {
    StoredTensor& stored = index.tensors[position];
    Origin& origin = stored.data.origin ? *stored.data.origin : stored.data.origin.emplace();
    origin.artifact = artifact;
    origin.name = artifact->tensor_names.emplace_back(stored.name);
    origin.order = static_cast<std::int64_t>(position);
    if (!entries.empty() && entries.back().name == stored.name) {
      RefuseDuplicateName(DataOf(entries.back().tensor).origin.value(), origin);
    }
    entries.push_back({.name = std::move(stored.name),
                       .tensor = MakeTensor(std::move(stored.data)),
                       .turn = {static_cast<std::int32_t>(position)}});
  }
  return MakeCheckpoint(CheckpointData{std::move(entries), {artifact}});
}

}  // namespace ckptest::detail

#include "formats/index.h"

#include <algorithm>
#include <map>
#include <memory>
#include <numeric>
#include <utility>

#include "text/text.h"

namespace ckptest::detail {
namespace {

// Most writers sort by name already.
std::vector<std::size_t> PositionsByName(const std::vector<StoredTensor>& tensors) {
  std::vector<std::size_t> positions(tensors.size());
  std::iota(positions.begin(), positions.end(), 0);
  if (!std::ranges::is_sorted(tensors, {}, &StoredTensor::name)) {
    std::ranges::stable_sort(positions, std::less(),
                             [&](std::size_t i) { return std::string_view(tensors[i].name); });
  }
  return positions;
}

[[noreturn]] void RefuseDuplicateName(const Origin& first, const TensorData& second) {
  std::string cause = Cat("duplicate tensor name ", Quoted(first.name));
  if (first.file && second.origin && second.origin->file && first.file != second.origin->file) {
    cause += Cat(", in both ", PathText(first.file->path().filename()), " and ",
                 PathText(second.origin->file->path().filename()));
  }
  ThrowArtifactError(first.artifact->path, cause);
}

using KnownForms = std::map<PlainForm, std::shared_ptr<const PlainForm>>;

// With no form, unless that would lose nothing.
PlainTensor AsPlain(const TensorData& data, KnownForms& forms) {
  const std::optional<Origin>& origin = data.origin;
  if (!data.bytes || data.layout || !origin || !origin->offset || origin->in_module ||
      origin->is_extra || !origin->as_stored || !data.encoding.empty() ||
      data.bytes->base() != Base{origin->file.get(), *origin->offset}) {
    return {};
  }
  const PlainForm form = {origin->file, data.dtype, data.shape, data.bytes->size(),
                          origin->module_version};
  std::shared_ptr<const PlainForm>& shared = forms[form];
  if (!shared) shared = std::make_shared<const PlainForm>(form);
  return {shared, *origin->offset};
}

}  // namespace

std::optional<std::int64_t> StoredTensor::bytes() const {
  if (!data_) return plain_.form->bytes;
  return data_->bytes ? std::optional(data_->bytes->size()) : std::nullopt;
}

Checkpoint MakeCheckpoint(Index index) {
  const auto artifact = std::make_shared<Artifact>(std::move(index.artifact));
  const auto table = std::make_shared<PlainTable>(PlainTable{artifact, {}});
  std::vector<CheckpointEntry> entries;
  artifact->tensor_names.reserve(index.tensors.size());
  table->rows.reserve(index.tensors.size());
  entries.reserve(index.tensors.size());
  KnownForms forms;
  for (const std::size_t position : PositionsByName(index.tensors)) {
    StoredTensor stored = std::move(index.tensors[position]);
    if (!entries.empty() && entries.back().name == stored.name) {
      RefuseDuplicateName(DataOf(entries.back().Resolve()).origin.value(), stored.data());
    }
    const auto order = static_cast<std::int32_t>(position);
    CheckpointEntry& entry = entries.emplace_back();
    entry.name = stored.name;
    entry.turn.number = order;
    entry.row = table->rows.size();
    artifact->tensor_names.push_back(std::move(stored.name));
    table->rows.push_back(
        {stored.data_ ? AsPlain(*stored.data_, forms) : std::move(stored.plain_), order});
    if (table->rows.back().tensor.form) {
      entry.table = table;
      continue;
    }
    Origin& origin = stored.data_->origin ? *stored.data_->origin : stored.data_->origin.emplace();
    origin.artifact = artifact;
    origin.name = entry.name;
    origin.order = order;
    entry.tensor = MakeTensor(std::move(*stored.data_));
  }
  return MakeCheckpoint(CheckpointData{std::move(entries), {artifact}});
}

}  // namespace ckptest::detail

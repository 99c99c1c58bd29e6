#include "tensor/extras.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "text/names.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

bool HasExtras(const Checkpoint& checkpoint) {
  return std::ranges::any_of(DataOf(checkpoint).entries,
                             [](const CheckpointEntry& entry) { return IsExtra(entry); });
}

std::optional<Format> FormatOfWholeModule(const Checkpoint& checkpoint) {
  for (const CheckpointEntry& entry : DataOf(checkpoint).entries) {
    if (!HoldsValue(entry.tensor)) continue;
    const std::optional<Origin>& origin = DataOf(entry.tensor).origin;
    if (origin && origin->in_module && origin->artifact) return origin->artifact->format;
  }
  return std::nullopt;
}

}  // namespace

bool IsExtra(const TensorData& tensor) { return tensor.origin && tensor.origin->is_extra; }

bool IsExtra(const CheckpointEntry& entry) {
  return HoldsValue(entry.tensor) && IsExtra(DataOf(entry.tensor));
}

Checkpoint WithoutExtras(const Checkpoint& checkpoint) {
  if (!HasExtras(checkpoint)) return checkpoint;
  CheckpointData kept = {DataOf(checkpoint).entries, DataOf(checkpoint).artifacts};
  std::erase_if(kept.entries, [](const CheckpointEntry& entry) { return IsExtra(entry); });
  return kept.entries.empty() ? checkpoint : MakeCheckpoint(std::move(kept));
}

bool SaveSameExtras(const Checkpoint& actual, const Checkpoint& reference) {
  const std::optional<Format> format = FormatOfWholeModule(actual);
  return format && format == FormatOfWholeModule(reference);
}

std::string UncomparedExtrasText(const std::vector<std::string>& names) {
  if (names.empty()) return "";
  return Cat(" (not compared, since no state dict has ",
             names.size() == 1 ? "it: " : "them: ", NamesText(names), ")");
}

}  // namespace ckptest::detail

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
    if (entry.make) continue;
    const std::optional<Origin>& origin = DataOf(entry.tensor).origin;
    if (origin && origin->in_module && origin->artifact) return origin->artifact->format;
  }
  return std::nullopt;
}

}  // namespace

bool IsExtra(const TensorData& tensor) { return tensor.origin && tensor.origin->is_extra; }

bool IsExtra(const CheckpointEntry& entry) { return !entry.make && IsExtra(DataOf(entry.tensor)); }

Checkpoint DropExtras(const Checkpoint& checkpoint,
                      const std::function<bool(const std::string& name)>& wanted,
                      std::vector<std::string>& left_out) {
  if (!HasExtras(checkpoint)) return checkpoint;
  CheckpointData kept = {{}, DataOf(checkpoint).artifacts};
  std::vector<std::string> dropped;
  for (const CheckpointEntry& entry : DataOf(checkpoint).entries) {
    if (IsExtra(entry) && !wanted(entry.name)) {
      dropped.push_back(entry.name);
    } else {
      kept.entries.push_back(entry);
    }
  }
  if (kept.entries.empty() || dropped.empty()) return checkpoint;
  left_out.insert(left_out.end(), dropped.begin(), dropped.end());
  return MakeCheckpoint(std::move(kept));
}

PairedExtras PairExtras(const Checkpoint& actual, const Checkpoint& reference) {
  PairedExtras sides = {actual, reference, {}};
  if (!HasExtras(actual) && !HasExtras(reference)) return sides;
  const std::optional<Format> format = FormatOfWholeModule(actual);
  if (format && format == FormatOfWholeModule(reference)) return sides;
  sides.actual = DropExtras(
      actual, [&](const std::string& name) { return reference.contains(name); }, sides.left_out);
  sides.reference = DropExtras(
      reference, [&](const std::string& name) { return actual.contains(name); }, sides.left_out);
  return sides;
}

std::string UncomparedExtrasText(const std::vector<std::string>& names) {
  if (names.empty()) return "";
  return Cat(" (not compared, since no state dict has ",
             names.size() == 1 ? "it: " : "them: ", NamesText(names), ")");
}

}  // namespace ckptest::detail

#include "tensor/edits.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace ckptest::detail {
namespace {

using EntryList = std::vector<CheckpointEntry>;

EntryList Overlaid(const EntryList& earlier, const EntryList& later) {
  EntryList all;
  all.reserve(earlier.size() + later.size());
  std::ranges::set_union(later, earlier, std::back_inserter(all), {}, &CheckpointEntry::name,
                         &CheckpointEntry::name);
  return all;
}

}  // namespace

EditedEntries::EditedEntries(const std::shared_ptr<const CheckpointData>& base, std::string name,
                             Tensor tensor) {
  if (base->edited) {
    layers_ = base->edited->layers_;
    last_turn_ = base->edited->last_turn_;
    joined_.artifacts = base->edited->joined_.artifacts;
  } else {
    layers_ = {base};
    for (const CheckpointEntry& entry : base->entries)
      last_turn_ = std::max(last_turn_, entry.turn.number);
    joined_.artifacts = base->artifacts;
  }
  if (const auto& origin = DataOf(tensor).origin) joined_.AddArtifact(origin->artifact);

  const CheckpointEntry* replaced = Find(name);
  const Turn turn = replaced != nullptr ? replaced->turn : Turn{++last_turn_};
  EntryList top = {{.name = std::move(name), .tensor = std::move(tensor), .turn = turn}};
  for (; !layers_.empty() && layers_.back()->entries.size() <= 2 * top.size(); layers_.pop_back()) {
    top = Overlaid(layers_.back()->entries, top);
  }
  layers_.push_back(std::make_shared<const CheckpointData>(CheckpointData{std::move(top)}));
}

const CheckpointEntry* EditedEntries::Find(std::string_view name) const {
  for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer) {
    if (const CheckpointEntry* entry = (*layer)->Find(name)) return entry;
  }
  return nullptr;
}

const CheckpointData& EditedEntries::Joined() const {
  std::call_once(once_, [this] {
    EntryList all;
    for (auto layer = layers_.rbegin(); layer != layers_.rend(); ++layer)
      all = Overlaid((*layer)->entries, all);
    joined_.entries = std::move(all);
  });
  return joined_;
}

}  // namespace ckptest::detail

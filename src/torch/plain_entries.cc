#include "torch/plain_entries.h"

#include "checks/schema/renames.h"
#include "tensor/data.h"

namespace ckptest::detail {

void PlainEntries::Notice(const std::string& name, const Tensor& tensor) {
  const std::optional<Origin>& origin = DataOf(tensor).origin;
  if (!origin || !origin->artifact || origin->artifact->plain_names.empty()) return;
  const std::size_t kept = SharedTrailingParts(origin->name, name);
  changes_[origin->artifact].emplace(origin->name.substr(0, origin->name.size() - kept),
                                     name.substr(0, name.size() - kept));
}

std::set<std::string> PlainEntries::names() const {
  std::set<std::string> names;
  for (const auto& [artifact, changes] : changes_) {
    for (const std::string& stored : artifact->plain_names) {
      // Prefixes of one name sort by length, so the last that fits is the most specific.
      const PrefixChange* best = nullptr;
      for (const PrefixChange& change : changes) {
        if (stored.starts_with(change.first)) best = &change;
      }
      if (best != nullptr) names.insert(best->second + stored.substr(best->first.size()));
    }
  }
  return names;
}

}  // namespace ckptest::detail

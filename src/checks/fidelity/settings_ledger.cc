#include "checks/fidelity/settings_ledger.h"

#include <algorithm>

#include "tensor/name_views.h"
#include "text/text.h"

namespace ckptest::detail {

void SettingsLedger::Same(std::string_view name) { result_.compared.push_back(NameText(name)); }

void SettingsLedger::NotCompared(std::string_view name) {
  result_.not_compared.push_back(NameText(name));
}

void SettingsLedger::Differs(std::string_view name, const std::vector<std::string>& keys,
                             std::string_view ours, std::string_view theirs) {
  const auto ignores = [&](std::string_view glob) {
    return GlobMatches(glob, name) || std::ranges::any_of(keys, [&](std::string_view key) {
             // Of "text_config.head_dim" or "eos_token in FILE", the key alone will do.
             key = key.substr(0, key.find_first_of(", "));
             return GlobMatches(glob, key) || GlobMatches(Cat("*.", glob), key);
           });
  };
  if (std::ranges::any_of(ignore_globs_, ignores)) return NotCompared(Cat(name, " (ignored)"));
  result_.compared.push_back(NameText(name));
  result_.differences.push_back(
      {std::string(name), Cat(NameText(name), ": ", ours, ", but ", other_, " has ", theirs)});
}

}  // namespace ckptest::detail

#include "models/experts.h"

#include <string>

namespace ckptest::detail {

bool NamesExperts(std::string_view name) {
  std::string lower(name);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  for (const std::string_view word : {"expert", "exps", "switch_mlp"}) {
    if (lower.find(word) != lower.npos) return true;
  }
  const auto continues_word = [&](std::size_t at) {
    return at < name.size() && name[at] >= 'a' && name[at] <= 'z';
  };
  for (std::size_t at = lower.find("moe"); at != lower.npos; at = lower.find("moe", at + 1)) {
    if (at == 0 || !continues_word(at - 1) || !continues_word(at + 3)) return true;
  }
  return false;
}

}  // namespace ckptest::detail

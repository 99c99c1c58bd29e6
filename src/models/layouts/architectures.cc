#include "models/layouts/architectures.h"

#include <algorithm>

namespace ckptest::detail {

std::span<const Architecture> Architectures() {
  static const std::vector<Architecture> architectures = [] {
    std::vector<Architecture> all;
    for (const auto& family :
         {BertFamily(), DeepSeekFamily(), GemmaFamily(), GlmFamily(), GptFamily(), LlamaFamily(),
          MambaFamily(), QwenFamily(), RenamedFamily(), T5Family()}) {
      all.insert(all.end(), family.begin(), family.end());
    }
    std::ranges::sort(all, {}, &Architecture::name);
    return all;
  }();
  return architectures;
}

const Architecture* FindArchitecture(std::string_view name) {
  const auto found = std::ranges::find(Architectures(), name, &Architecture::name);
  return found == Architectures().end() ? nullptr : &*found;
}

}  // namespace ckptest::detail

// The architectures whose conversion is known. To add one, write a function that gives its Layout
// in its family's file, and list it in that file's table.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "models/layouts/rule.h"

namespace ckptest::detail {

struct Architecture {
  std::string_view name;  // As in general.architecture.
  Layout (*layout)(const HeaderKeys& keys);
};

// In the order of their names.
std::span<const Architecture> Architectures();

// Null if it is unknown.
const Architecture* FindArchitecture(std::string_view name);

std::vector<Architecture> BertFamily();
std::vector<Architecture> DeepSeekFamily();
std::vector<Architecture> GemmaFamily();
std::vector<Architecture> GlmFamily();
std::vector<Architecture> GptFamily();
std::vector<Architecture> LlamaFamily();
std::vector<Architecture> MambaFamily();
std::vector<Architecture> QwenFamily();
std::vector<Architecture> RenamedFamily();
std::vector<Architecture> T5Family();

}  // namespace ckptest::detail

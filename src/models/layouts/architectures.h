// What llama.cpp's converter does to the tensors of each architecture. To add one, list its modules
// in architectures.cc.
#pragma once

#include <span>
#include <string_view>

namespace ckptest::detail {

enum class Conversion {
  kRenamed,
  kQueryRowsPermuted,  // For RoPE, head by head. The bias too.
  kKeyRowsPermuted,    // The same over the KV heads.
  kTransposed,         // The weight only.
  kExpertsStacked,
  kComputed,  // From the configuration: the source has no such tensor.
};

// Both names lack the final ".weight" or ".bias". '#' is the layer's number, and '@' the expert's.
struct ModuleRule {
  std::string_view gguf;
  std::string_view hugging_face;
  Conversion conversion = Conversion::kRenamed;
};

struct Architecture {
  std::string_view name;  // As in general.architecture.
  std::span<const ModuleRule> rules;
  std::span<const ModuleRule> shared_rules = {};  // For the modules that `rules` does not name.
};

std::span<const Architecture> Architectures();

}  // namespace ckptest::detail

// Whether two models have the same settings and the same tokenizer, whatever their formats:
//
//   for (const SettingDifference& one : CompareSettings(gguf, source, {}).differences)
//     message += Line(one.text);
//
// docs/reference/fidelity.md lists the settings and the rules.
#pragma once

#include <string>
#include <vector>

#include "ckptest/checkpoint.h"

namespace ckptest::detail {

struct SettingDifference {
  std::string name;  // Of no format: "heads", "rope_base", "eos_token".
  // One escaped line, with both values and both sides' keys:
  // "heads: 8 (llama.attention.head_count), but the source has 4 (num_attention_heads)"
  std::string text;
};

struct SettingsComparison {
  std::vector<SettingDifference> differences;  // The most telling first.
  std::vector<std::string> compared;           // Names, with those that differ.
  // Escaped names. A reason may follow: "rope_base (ignored)", "settings (the source has none)".
  std::vector<std::string> not_compared;
};

// Each side's settings are those of the first artifact behind it: a GGUF's keys, or the files of
// its folder. A GGUF's RoPE tables are those of the view, so dropping one is a difference. (A view
// without "token_embd.weight" is a part or has other names, and gets the file's tables.) A glob
// ignores a setting if it matches its name or either side's key. `other` is what the lines call
// `source`. Throws ArtifactError for a file of settings that is broken.
SettingsComparison CompareSettings(const Checkpoint& subject, const Checkpoint& source,
                                   const std::vector<std::string>& ignore_globs,
                                   const std::string& other = "the source");

}  // namespace ckptest::detail

// Whether seeing a GGUF in Hugging Face's layout would pair its names. It is found by trying.
#pragma once

#include <span>
#include <string>

#include "ckptest/checkpoint.h"
#include "text/voice.h"

namespace ckptest::detail {

inline std::string LayoutViewName(Voice voice) {
  return Say(voice, "InHuggingFaceLayout", "--hf-layout");
}

// "; InHuggingFaceLayout(gguf) gives ...", to end a message, if `side` is a GGUF whose names would
// then agree with the other side's. Else nothing, as always for the command: it tries its own
// flags.
std::string LayoutAdvice(const Checkpoint& side, std::span<const std::string> other_sorted_names,
                         Voice voice);

}  // namespace ckptest::detail

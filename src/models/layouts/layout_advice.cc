#include "models/layouts/layout_advice.h"

#include <optional>
#include <vector>

#include "ckptest/error.h"
#include "ckptest/layout.h"
#include "models/layouts/onnx_names.h"
#include "text/name_fixes.h"
#include "text/text.h"

namespace ckptest::detail {

std::string LayoutAdvice(const Checkpoint& side, std::span<const std::string> other_sorted_names,
                         Voice voice) {
  if (voice == Voice::kCommand) return "";
  std::vector<std::string> restored;
  try {
    restored = InHuggingFaceLayout(side).names();
  } catch (const Error&) {
    return "";
  }
  const std::string advice = Cat("; InHuggingFaceLayout(",
                                 IsOnnx(side) ? "onnx) gives an ONNX model" : "gguf) gives a GGUF",
                                 " the names of its source");
  const PairedNames names = PairNames(restored, other_sorted_names);
  if (NamesAgree(names.shared.size(), restored.size(), other_sorted_names.size())) return advice;
  const std::optional<NameFix> fix = FindNameFix(names.unexpected, names.missing, names.shared);
  if (!fix || !fix->strips_cleanly || !fix->actual.prefix.empty()) return "";
  return Cat(advice, ", once .StripPrefixes({", Quoted(fix->reference.prefix),
             "}) is applied to the source");
}

}  // namespace ckptest::detail

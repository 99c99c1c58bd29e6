#include <vector>

#include "models/schemes/scheme.h"

namespace ckptest::detail {

// A scheme that its own tensors mark comes before one that has the same names without the mark.
std::span<const Scheme> Schemes() {
  static const Scheme schemes[] = {
      UnsupportedSchemes(), GgufScheme(),     BitsAndBytesScheme(),      ComfyScheme(),
      AwqScheme(),          GptqScheme(),     CompressedTensorsScheme(), GptOssScheme(),
      MlxScheme(),          ModelOptScheme(), ByteWideScheme(),          OnnxRuntimeScheme(),
  };
  return schemes;
}

std::span<const Convention> Conventions() {
  static const std::vector<Convention> conventions = [] {
    std::vector<Convention> all;
    for (const Scheme& scheme : Schemes()) {
      all.insert(all.end(), scheme.conventions.begin(), scheme.conventions.end());
    }
    return all;
  }();
  return conventions;
}

}  // namespace ckptest::detail

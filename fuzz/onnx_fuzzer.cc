#include <filesystem>

#include "ckptest/layout.h"
#include "formats/onnx/onnx.h"
#include "harness.h"

void ckptest::fuzz::Fuzz(std::string_view input) {
  if (!detail::ResemblesOnnx(input)) return;
  std::filesystem::copy(DataPath("onnx/external/model.onnx_data"), ScratchFolder(),
                        std::filesystem::copy_options::skip_existing);
  const Path path = WriteScratch("model.onnx", input);
  Exercise(path);

  // The graph also steers the naming and the decoding.
  const Checkpoint model = Checkpoint::Open(path, kSmallHeaders);
  if (model.names().empty() || !detail::IsFromOnnx(model.at(model.names()[0]))) return;
  ReadLastValues(Dequantized(InHuggingFaceLayout(model)));
}

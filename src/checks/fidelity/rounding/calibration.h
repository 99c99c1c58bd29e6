// Whether a model was quantised by a method that does not round the source to nearest. GPTQ moves
// each column to make up for the errors before it. AWQ and SmoothQuant rescale the columns first.
// Their files can look like any other, and would then fail against their true source.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "checks/fidelity/rounding/tally.h"
#include "ckptest/tensor.h"

namespace ckptest::detail {

struct Calibration {
  std::string evidence;        // A clause: "recipe.yaml names GPTQModifier".
  bool moves_weights = false;  // Away from the nearest level, as GPTQ does. Others only rescale.
};

// For a weight from Dequantized: what its encoding, its configuration or llm-compressor's recipe
// says of such a method. It reads those files.
std::optional<Calibration> StatedCalibration(const Tensor& weight);

// The same from the values of a whole model, for files that do not say.
class CalibrationSigns {
 public:
  void AddDequantised(const RoundingTally& tally, bool holds);
  void AddPlain(const Shape& shape, double relerr, bool holds);

  std::optional<std::string> Conclude() const;

 private:
  std::int64_t weights_ = 0;
  std::int64_t failing_weights_ = 0;
  // The misses in the first columns of the failing weights, and what an average column would give.
  double in_first_column_ = 0;
  double in_average_column_ = 0;
  bool has_rescaled_vector_ = false;
  bool has_sound_matrix_ = false;
  bool has_failing_plain_matrix_ = false;
};

}  // namespace ckptest::detail

#include "checks/fidelity/rounding/calibration.h"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <string_view>

#include "formats/gguf/gguf.h"
#include "io/file.h"
#include "io/store.h"
#include "models/config/config_files.h"
#include "models/config/quantisation_settings.h"
#include "tensor/data.h"
#include "text/text.h"
#include "text/word_list.h"

namespace ckptest::detail {
namespace {

constexpr std::int64_t kMaxRecipeBytes = 1 << 20;
// GPTQ's first column has less than this share of the misses of the others,
constexpr double kOfAverageColumn = 0.25;
constexpr double kLeastTellingMisses = 20;  // and with fewer than these that could be chance.
constexpr double kRescaledRelerr = 0.05;    // Fine-tuning moves a norm far less.

// Each step of a recipe is a key such as "GPTQModifier". Only one of them leaves the weights alone.
std::optional<Calibration> CalibrationInRecipe(const std::filesystem::path& path) {
  if (!IsFile(path)) return std::nullopt;
  const FilePtr file = File::Open(path);
  const std::string text = ReadString(*file, 0, std::min(file->size(), kMaxRecipeBytes));
  constexpr std::string_view kEnding = "Modifier";
  std::optional<Calibration> found;
  for (std::size_t at = 0; (at = text.find(kEnding, at)) != std::string::npos;) {
    const std::size_t start = text.find_last_of(" \t\r\n\"'{,", at) + 1;
    at += kEnding.size();
    const std::string_view step = std::string_view(text).substr(start, at - start);
    if (step == "QuantizationModifier") continue;
    found = {Cat("recipe.yaml names ", NameText(step)),
             IsAnyOf(step, "GPTQModifier AutoRoundModifier")};
    if (found->moves_weights) break;
  }
  return found;
}

std::optional<Calibration> CalibrationInSettings(const Settings& settings) {
  const std::string algorithm = settings.Text("quant_algo").value_or("");
  if (algorithm.find("AWQ") != std::string::npos || algorithm.find("_SQ") != std::string::npos) {
    return Calibration{Cat("the configuration's quant_algo is ", Quoted(algorithm))};
  }
  if (const nlohmann::json* rotations = settings.Find("transform_config");
      rotations != nullptr && !rotations->empty()) {
    return Calibration{"the configuration has the transform_config of a rotation"};
  }
  for (const Settings& group : settings.ObjectsIn("config_groups")) {
    const std::optional<Settings> weights = group.Object("weights");
    const nlohmann::json* order = weights ? weights->Find("actorder") : nullptr;
    if (order != nullptr && *order != false) {
      return Calibration{"the configuration has the actorder of GPTQ", true};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Calibration> StatedCalibration(const Tensor& weight) {
  if (weight.encoding().starts_with("gptq-")) return Calibration{"they are stored as GPTQ", true};
  const std::optional<Origin>& origin = DataOf(weight).origin;
  if (!origin || !origin->artifact || origin->artifact->format == kGgufFormat) return std::nullopt;
  const std::filesystem::path folder = ConfigFolderOf(*origin->artifact);
  const std::optional<Settings> settings = QuantisationSettingsIn(folder);
  if (!settings) return std::nullopt;
  const std::string method = settings->Text("quant_method").value_or("");
  if (weight.encoding().starts_with("awq-")) {
    return Calibration{"they are stored as AWQ", IsAnyOf(method, "gptq auto-round auto_round")};
  }
  if (method == "compressed-tensors") {
    if (auto step = CalibrationInRecipe(folder / "recipe.yaml")) return step;
  }
  return CalibrationInSettings(*settings);
}

void CalibrationSigns::AddDequantised(const RoundingTally& tally, bool holds) {
  ++weights_;
  has_sound_matrix_ = has_sound_matrix_ || holds;
  if (holds || tally.shape.empty()) return;
  ++failing_weights_;
  in_first_column_ += static_cast<double>(tally.misrounded_in_first_column);
  in_average_column_ +=
      static_cast<double>(tally.misses.misrounded) / static_cast<double>(tally.shape.back());
}

void CalibrationSigns::AddPlain(const Shape& shape, double relerr, bool holds) {
  if (shape.size() >= 2) {
    (holds ? has_sound_matrix_ : has_failing_plain_matrix_) = true;
  } else if (!holds && relerr > kRescaledRelerr) {
    has_rescaled_vector_ = true;
  }
}

std::optional<std::string> CalibrationSigns::Conclude() const {
  if (2 * failing_weights_ <= weights_ || has_failing_plain_matrix_) return std::nullopt;
  if (has_rescaled_vector_ && has_sound_matrix_) {
    return "most of them differ from the source and so do the norms, but other matrices do not, "
           "as after AWQ or SmoothQuant";
  }
  if (in_average_column_ >= kLeastTellingMisses &&
      in_first_column_ < kOfAverageColumn * in_average_column_) {
    return "only their first columns are rounded to nearest, as after GPTQ";
  }
  return std::nullopt;
}

}  // namespace ckptest::detail

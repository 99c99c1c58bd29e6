#include "checks/fidelity/faithful/noise.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <optional>
#include <string>
#include <string_view>

#include "checks/fidelity/faithful/peaks.h"
#include "checks/fidelity/float_rounding.h"
#include "dtypes/dtype_table.h"
#include "formats/onnx/onnx.h"
#include "measure/value_stats.h"
#include "models/decoding/decoded.h"
#include "tensor/data.h"
#include "text/text.h"
#include "text/word_list.h"

namespace ckptest::detail {
namespace {

// Over the error of a sound file. An importance matrix adds some error where it matters least.
constexpr double kMarginOfBlocks = 1.5;
constexpr double kMarginOfNearest = 1.35;
// AWQ clips up to half off the largest weights of a group, where that helps the layer's output.
constexpr double kMarginOfClipped = 1.6;

constexpr std::int64_t kShortestJudgedRow = 16;
constexpr double kHalfStepOfTinyF16 = 0x1p-25;

struct EncodingRow {
  std::string_view encoding;
  double of_peak;  // These two fit a sound file of normally distributed values.
  double of_value;
  double levels = 0;  // How many times its F16 scale the largest value of a block is.
  double margin = kMarginOfBlocks;
  std::int64_t group = 32;
};

// clang-format off
constexpr EncodingRow kEncodingRows[] = {
    {"Q4_0", 0.0359, 0, 8},         {"Q4_1", 0.0308, 0.0254, 15},
    {"Q5_0", 0.0178, 0, 16},        {"Q5_1", 0.0150, 0.0123, 31},
    {"Q8_0", 0.00225, 0, 127, 1.25}, {"Q8_1", 0.00225, 0, 127, 1.25},
    {"Q8_K", 0.00227, 0, 0, 1.25, 256},
    {"Q2_K", 0.0987, 0.1775, 45, 1.3},
    {"Q3_K", 0.0441, 0.1083, 128},  {"Q4_K", 0.0161, 0.0602, 945},
    {"Q5_K", 0.0105, 0.0260, 1953}, {"Q6_K", 0.0066, 0.0082, 4096, 1.55},
    {"IQ4_NL", 0.0283, 0.0350, 127}, {"IQ4_XS", 0.0224, 0.0552, 4064},
    {"IQ3_S", 0.0617, 0.0755, 465}, {"IQ3_XXS", 0.0622, 0.1527, 480, 1.3},
    {"IQ2_S", 0.0817, 0.1542, 167}, {"IQ2_XS", 0.0870, 0.2166, 167},
    {"IQ2_XXS", 0.1155, 0.2047, 167},
    {"IQ1_M", 0, 0.4537, 17},       {"IQ1_S", 0.1384, 0.3561, 17, 1.3},
    {"Q1_0", 0.1350, 0.5050, 1, 1.3},
    {"Q2_0", 0, 0.81, 1},           {"TQ1_0", 0, 0.81, 1},          {"TQ2_0", 0, 0.81, 1},
    {"MXFP4", 0.0219, 0.1014, 0, 1.4},  {"mxfp4", 0.0219, 0.1100, 0, 1.4},
    {"NVFP4", 0, 0.1030, 0, 1.4},       {"nvfp4", 0, 0.1030, 0, 1.4},
    {"mxfp8", 0, 0.0290, 0, 1.55},
    // Their groups are the configuration's.
    {"fp8-e4m3", 1.3e-6, 0.0266, 0, kMarginOfNearest, 0},
    {"fp8-e5m2", 1e-10, 0.0530, 0, kMarginOfNearest, 0},
    {"bnb-nf4", 0.0270, 0.0600, 0, kMarginOfNearest, 0},
    {"bnb-fp4", 0.0330, 0.0900, 0, kMarginOfNearest, 0},
};
// clang-format on

// Where the groups are unknown or span rows, the largest value of the whole tensor stands in.
void FindGroups(const Tensor& subject, Noise& noise) {
  noise.group = Noise::kWholeTensor;
  const Decoding* decoding = DecodingOf(subject);
  bool is_transposed = decoding == nullptr;
  if (is_transposed) decoding = DecodingOfTransposed(subject);
  if (decoding == nullptr) return;
  std::int64_t group = decoding->block.columns;
  if (const std::int64_t rows = std::min(decoding->block.rows, decoding->shape.end()[-2]);
      rows > 1) {
    if (group > 1 || subject.shape().size() != 2) return;
    group = rows;
    is_transposed = !is_transposed;
  }
  const std::int64_t row = RowValuesOf((is_transposed ? subject.Transposed() : subject).shape());
  const auto rounded = static_cast<std::int64_t>(std::bit_ceil(std::max<std::uint64_t>(group, 2)));
  if (group != row && rounded <= kLargestPeakGroup && (group < row || group == rounded)) {
    noise.group = rounded;
  } else if (group <= row) {
    noise.group = Noise::kEachRow;
  } else {
    return;
  }
  noise.is_transposed = is_transposed;
}

// ONNX Runtime may use only half of the codes, so that its products cannot overflow.
bool UsesSevenBits(const Tensor& subject) {
  if (!IsFromOnnx(subject)) return false;
  const Decoding* decoding = DecodingOf(subject);
  if (decoding == nullptr) decoding = DecodingOfTransposed(subject);
  if (decoding == nullptr) return false;
  const Tensor& codes = decoding->codes.stored;
  const ValueStats stats = ScanOne({codes}, ValueStats{codes.dtype()});
  return stats.max - stats.min <= 128;
}

// "int4", "gptq-3", "bnb-int8": levels that are evenly spaced, from -peak to peak at most.
std::optional<Noise> NoiseOfIntegers(std::string_view encoding, const Counterpart& pair) {
  int bits = 0;
  const std::size_t digits = encoding.find_last_not_of("0123456789") + 1;
  std::from_chars(encoding.data() + digits, encoding.data() + encoding.size(), bits);
  if (bits < 1 || bits > 32) return std::nullopt;
  if (bits == 8 && UsesSevenBits(pair.subject)) bits = 7;
  // A bias in 32 bits has the step of a product of two 8-bit numbers.
  const double levels = bits > 16 ? 31 : std::exp2(bits) - 1;
  Noise noise = {.of_peak = 2 / (levels * std::sqrt(12)), .underflow = levels * kHalfStepOfTinyF16};
  // A quantiser that computes in BF16 rounds its scales and quotients that coarsely.
  if (pair.source.encoding() == "BF16") noise.of_peak = std::hypot(noise.of_peak, 0.0012);
  FindGroups(pair.subject, noise);
  noise.of_peak *= encoding.starts_with("awq") ? kMarginOfClipped : kMarginOfNearest;
  return noise;
}

Noise NoiseOfEncoding(std::string_view encoding, const Counterpart& pair) {
  const auto row = std::ranges::find(kEncodingRows, encoding, &EncodingRow::encoding);
  if (row != std::end(kEncodingRows)) {
    Noise noise = {row->margin * row->of_peak, row->margin * row->of_value, row->group,
                   row->levels * kHalfStepOfTinyF16};
    if (row->group == 0) FindGroups(pair.subject, noise);
    // A float's error hardly depends on its scale, so the peak is not worth a pass of its own.
    if (encoding.starts_with("fp8") && noise.group == Noise::kWholeTensor) {
      noise.group = Noise::kEachRow;
      noise.of_peak *= 100;
    }
    if (encoding.ends_with("FP4") || encoding.ends_with("fp4")) {
      noise.is_transposed = noise.is_transposed || DecodingOfTransposed(pair.subject) != nullptr;
    }
    return noise;
  }
  if (const std::optional<DType> plain = FindDType(encoding)) {
    return {.of_value = UnitRoundoff(*plain)};
  }
  if (const std::optional<Noise> noise = NoiseOfIntegers(encoding, pair)) return *noise;
  throw ArtifactError(Cat("no bound is known for ", Quoted(pair.name), ", which is ", encoding));
}

}  // namespace

// A view that joins parts of several encodings names them all, and gets the loosest bound.
Noise NoiseOf(const Counterpart& pair) {
  const std::string encodings = pair.subject.encoding();
  std::optional<Noise> loosest;
  const auto size = [](const Noise& noise) {
    return std::hypot(2.5 * noise.of_peak, noise.of_value);
  };
  for (const std::string_view part : WordsOf(encodings, '+')) {
    const Noise noise = NoiseOfEncoding(part, pair);
    if (!loosest || size(noise) > size(*loosest)) loosest = noise;
  }
  return loosest.value();
}

// The filters of a convolution are its rows.
std::int64_t RowValuesOf(const Shape& shape) {
  if (shape.size() < 2 || shape[0] == 0) return 0;
  const std::int64_t row = shape.back() >= kShortestJudgedRow
                               ? shape.back()
                               : ElementCount(shape).value_or(0) / shape[0];
  return row >= kShortestJudgedRow ? row : 0;
}

}  // namespace ckptest::detail

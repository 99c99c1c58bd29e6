// GPTQ: the transposed weight, packed down its columns, with a scale and a packed zero point for
// each group.
#include <algorithm>
#include <cstring>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "dtypes/dtype_table.h"
#include "io/byte_source.h"
#include "models/schemes/layer.h"
#include "models/schemes/parts.h"
#include "models/schemes/scheme.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

struct GptqWidth {
  std::int64_t bits;
  std::int64_t group;  // -1 stands for a whole row.

  bool operator==(const GptqWidth&) const = default;
};

// Version 1 stores each zero point less one. The writer subtracts from whole words, so that a zero
// of 0 borrows from the next field, and only adding to whole words gives that back.
class WordsPlusOnes final : public ByteSource {
 public:
  WordsPlusOnes(Bytes words, int bits)
      : words_(std::move(words)), ones_(0xFFFFFFFFU / ((1U << bits) - 1)) {}

  std::int64_t size() const override { return words_->size(); }
  ReadPattern pattern() const override { return words_->pattern(); }
  Nesting nesting() const override { return words_->nesting(); }
  void Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const override {
    words_->Foretell(offset, length, forecast);
  }
  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<Cursor>(words_->OpenCursor(), ones_);
  }

 private:
  class Cursor final : public ByteCursor {
   public:
    Cursor(std::unique_ptr<ByteCursor> words, std::uint32_t ones)
        : words_(std::move(words)), ones_(ones) {}

    void Read(std::int64_t offset, std::span<std::byte> out) override {
      words_->Read(offset, out);
      for (std::size_t at = 0; at < out.size(); at += sizeof ones_) {
        std::uint32_t word = 0;
        std::memcpy(&word, &out[at], sizeof word);
        word += ones_;
        std::memcpy(&out[at], &word, sizeof word);
      }
    }

   private:
    std::unique_ptr<ByteCursor> words_;
    std::uint32_t ones_;
  };

  Bytes words_;
  std::uint32_t ones_;
};

Codes GptqZeroCodes(const Tensor& words, int bits, bool is_version_1) {
  if (!is_version_1) return {words, DType::kU8, bits};
  if (bits == 3) {  // These fields cross words, and wrap one by one.
    return {.stored = words,
            .bits = bits,
            .codebook = Tensor::From({8}, std::vector<float>{1, 2, 3, 4, 5, 6, 7, 0})};
  }
  return {MakeTensor({.dtype = words.dtype(),
                      .shape = words.shape(),
                      .bytes = std::make_shared<WordsPlusOnes>(BytesOf(words), bits)}),
          DType::kU8, bits};
}

bool IsGptqVersion1(const Layer& layer, const Settings& settings) {
  const std::string stated = settings.Text("checkpoint_format").value_or("gptq");
  const std::string format = settings.Flag("is_marlin_format") == true ? "marlin" : stated;
  if (format != "gptq" && format != "gptq_v2") {
    layer.Refuse(Cat("GPTQ's checkpoint_format ", Quoted(format), " is not supported"));
  }
  if (const std::string alias = settings.Text("format").value_or(format); alias != format) {
    layer.Refuse(
        Cat("its checkpoint_format is ", Quoted(format), ", but its format is ", Quoted(alias)));
  }
  if (const std::string word = settings.Text("pack_dtype").value_or("int32"); word != "int32") {
    layer.Refuse(Cat("the pack_dtype ", Quoted(word), " is not supported"));
  }
  return format == "gptq";
}

// The model's own, or one that `dynamic` gives to some layers. Its regexes are in a dialect of
// their own and count in the order of the file, so the shapes choose among the widths that it
// lists.
GptqWidth GptqWidthOf(Layer& layer, const Settings& settings, const std::optional<Tensor>& index) {
  const std::optional<std::int64_t> bits = settings.Integer("bits");
  if (!bits) layer.Refuse("its configuration does not give its bits");
  const GptqWidth usual = {*bits, GroupSizeIn(layer, settings, -1)};
  std::vector<GptqWidth> widths = {usual};
  if (const std::optional<Settings> dynamic = settings.Object("dynamic")) {
    for (const auto& item : dynamic->json().items()) {
      if (!item.value().is_object()) continue;
      const Settings own = dynamic->Object(item.key()).value();
      const GptqWidth width = {own.Integer("bits").value_or(usual.bits),
                               own.Find("group_size") ? GroupSizeIn(layer, own, -1) : usual.group};
      if (std::ranges::find(widths, width) == widths.end()) widths.push_back(width);
    }
  }
  const Shape scales = layer.Need("scales").shape();
  const Shape zeros = layer.Need("qzeros").shape();
  std::erase_if(widths, [&](const GptqWidth& width) {
    if (width.bits < 1 || width.bits > 8) return true;
    const std::int64_t columns = layer.shape()[0] * 32 / width.bits;
    const std::int64_t groups = width.group < 0 ? 1 : CeilDivide(columns, width.group);
    return scales != Shape{groups, layer.shape()[1]} ||
           zeros != Shape{groups, CeilDivide(layer.shape()[1] * width.bits, 32)};
  });
  if (widths.size() > 1 && !index && scales[0] > 1) {
    layer.Refuse("it has no g_idx, and several group sizes of its configuration fit its shapes");
  }
  return widths.empty() ? usual : widths[0];
}

std::optional<Weight> ReadGptq(Layer& layer) {
  if (layer.leaf() != "qweight" || Info(layer.dtype()).kind != DTypeKind::kInteger)
    return std::nullopt;
  const Settings settings =
      layer.NeedSettings("gptq", "its method (GPTQ or AWQ), its version and its group size");
  const bool is_version_1 = IsGptqVersion1(layer, settings);
  layer.RequirePayload({DType::kI32}, 2, 2);
  const std::optional<Tensor> index =
      settings.Flag("desc_act") == true ? layer.Need("g_idx") : layer.FindDispensable("g_idx");
  const GptqWidth width = GptqWidthOf(layer, settings, index);
  if (width.bits != 2 && width.bits != 3 && width.bits != 4 && width.bits != 8) {
    layer.Refuse(Cat("GPTQ with ", width.bits, " bits is not supported"));
  }
  const auto bits = static_cast<int>(width.bits);
  if (layer.shape()[0] * 32 % bits != 0) {
    layer.RefuseMisfit(
        Cat("its columns are not whole values of the configuration's ", bits, " bits"));
  }
  const std::int64_t rows = layer.shape()[1];
  const std::int64_t columns = layer.shape()[0] * 32 / bits;
  const ScaleBlock block = {1, width.group < 0 ? columns : width.group};
  const std::int64_t groups = CeilDivide(columns, block.columns);
  const std::string because = Cat("GPTQ with ", bits, " bits in ", GroupsText(block.columns));
  const Tensor scales = layer.NeedFloats("scales", {groups, rows}, because);
  const Tensor words =
      layer.Need("qzeros", {DType::kI32}, {groups, CeilDivide(rows * bits, 32)}, because);
  const Tensor zeros =
      Decoded({.codes = GptqZeroCodes(words, bits, is_version_1), .shape = {groups, rows}});
  Decoding decoding = {.codes = Codes{layer.payload().Transposed(), DType::kU8, bits},
                       .shape = {rows, columns},
                       .block = block,
                       .zeros = zeros.Transposed(),
                       .scales = scales.Transposed()};
  if (index) decoding.group_index = layer.NeedGroupIndex("g_idx", columns);
  return Weight{Decoded(std::move(decoding)), Cat("gptq-", bits), "weight"};
}

}  // namespace

// AWQ has these names too.
Scheme GptqScheme() {
  using enum PayloadType;
  using enum Part;
  using enum Naming;
  static constexpr Convention kConventions[] = {
      {"qweight", kInteger, "scales", kScale, kNeedsPayload},
      {"qweight", kInteger, "qzeros", kOffset, kDistinctive},
      {"qweight", kInteger, "g_idx", kDescriptor, kDistinctive},
  };
  return {kConventions, ReadGptq, {"gptq"}};
}

}  // namespace ckptest::detail

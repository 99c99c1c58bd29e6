#include "formats/gguf/byte_order.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "dtypes/dtype_table.h"
#include "dtypes/scale_fields.h"

namespace ckptest::detail {
namespace {

// A multi-byte number in a block.
struct GgufWord {
  int offset;
  int width;
};

constexpr DType kTypesWithWordsOfQuants[] = {DType::kQ5_0,   DType::kQ5_1,    DType::kQ8_K,
                                             DType::kIQ1_S,  DType::kIQ1_M,   DType::kIQ2_XXS,
                                             DType::kIQ2_XS, DType::kIQ3_XXS, DType::kIQ4_XS};

std::vector<GgufWord> GgufWordsOf(const DTypeInfo& info) {
  if (info.kind != DTypeKind::kQuantised) return {{0, info.block_bytes}};
  std::vector<GgufWord> words;
  for (const ScaleField& field : ScaleFieldsOf(info.dtype)) {
    if (field.encoding == ScaleEncoding::kF16) words.push_back({field.offset, 2});
  }
  return words;
}

class SwappedGgufBlocks final : public ByteSource {
 public:
  SwappedGgufBlocks(Bytes stored, const DTypeInfo& info)
      : stored_(std::move(stored)), block_bytes_(info.block_bytes), words_(GgufWordsOf(info)) {}

  std::int64_t size() const override { return stored_->size(); }
  void Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const override {
    stored_->Foretell(offset, length, forecast);
  }
  std::unique_ptr<ByteCursor> OpenCursor() const override {
    return std::make_unique<Cursor>(*this);
  }

 private:
  class Cursor final : public ByteCursor {
   public:
    explicit Cursor(const SwappedGgufBlocks& source)
        : source_(source), stored_(source.stored_->OpenCursor()) {}

    void Read(std::int64_t offset, std::span<std::byte> out) override {
      stored_->Read(offset, out);
      source_.Swap(out);
    }

   private:
    const SwappedGgufBlocks& source_;
    std::unique_ptr<ByteCursor> stored_;
  };

  void Swap(std::span<std::byte> blocks) const {
    const std::size_t step = block_bytes_;
    for (const GgufWord word : words_) {
      for (std::size_t at = word.offset; at + word.width <= blocks.size(); at += step) {
        std::reverse(&blocks[at], &blocks[at] + word.width);
      }
    }
  }

  Bytes stored_;
  int block_bytes_;
  std::vector<GgufWord> words_;
};

}  // namespace

Bytes FromBigEndianGguf(DType dtype, Bytes stored) {
  const std::span unsettled(kTypesWithWordsOfQuants);
  if (std::find(unsettled.begin(), unsettled.end(), dtype) != unsettled.end()) return nullptr;
  return std::make_shared<SwappedGgufBlocks>(std::move(stored), Info(dtype));
}

}  // namespace ckptest::detail

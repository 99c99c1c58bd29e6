#include "formats/gguf/byte_order.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "dtypes/dtype_table.h"

namespace ckptest::detail {
namespace {

// The multi-byte numbers of a block, which are always neighbours.
struct GgufBlockWords {
  int offset;
  int count;
  int width = 2;
};

std::optional<GgufBlockWords> GgufWordsOf(const DTypeInfo& info) {
  if (info.kind != DTypeKind::kQuantised) return GgufBlockWords{0, 1, info.block_bytes};
  // clang-format off
  switch (info.dtype) {
    case DType::kMXFP4: case DType::kNVFP4:
      return GgufBlockWords{0, 0};
    case DType::kQ1_0: case DType::kQ2_0: case DType::kQ4_0: case DType::kQ8_0:
    case DType::kIQ2_S: case DType::kIQ3_S: case DType::kIQ4_NL:
      return GgufBlockWords{0, 1};
    case DType::kQ4_1: case DType::kQ8_1: case DType::kQ4_K: case DType::kQ5_K:
      return GgufBlockWords{0, 2};
    case DType::kQ3_K: case DType::kQ6_K: case DType::kTQ1_0: case DType::kTQ2_0:
      return GgufBlockWords{info.block_bytes - 2, 1};
    case DType::kQ2_K:
      return GgufBlockWords{info.block_bytes - 4, 2};
    default:
      return std::nullopt;
  }
  // clang-format on
}

class SwappedGgufBlocks final : public ByteSource {
 public:
  SwappedGgufBlocks(Bytes stored, int block_bytes, GgufBlockWords words)
      : stored_(std::move(stored)), block_bytes_(block_bytes), words_(words) {}

  std::int64_t size() const override { return stored_->size(); }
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
    const GgufBlockWords words = words_;
    for (std::size_t at = 0; at + block_bytes_ <= blocks.size(); at += block_bytes_) {
      std::byte* word = &blocks[at + words.offset];
      for (int i = 0; i < words.count; ++i, word += words.width) {
        std::reverse(word, word + words.width);
      }
    }
  }

  Bytes stored_;
  int block_bytes_;
  GgufBlockWords words_;
};

}  // namespace

Bytes FromBigEndianGguf(DType dtype, Bytes stored) {
  const std::optional<GgufBlockWords> words = GgufWordsOf(Info(dtype));
  if (!words) return nullptr;
  return std::make_shared<SwappedGgufBlocks>(std::move(stored), Info(dtype).block_bytes, *words);
}

}  // namespace ckptest::detail

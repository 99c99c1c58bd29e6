#include "models/adapters/unmerged.h"

#include <memory>
#include <utility>

#include "tensor/data.h"

namespace ckptest::detail {
namespace {

struct MergedBytes final : ByteSource {
  MergedBytes(Bytes merged_bytes, Tensor base_tensor)
      : merged(std::move(merged_bytes)), base(std::move(base_tensor)) {}

  std::int64_t size() const override { return merged->size(); }
  std::unique_ptr<ByteCursor> OpenCursor() const override { return merged->OpenCursor(); }
  ReadPattern pattern() const override { return merged->pattern(); }
  Nesting nesting() const override { return merged->nesting(); }
  void Foretell(std::int64_t offset, std::int64_t length, Forecast& forecast) const override {
    merged->Foretell(offset, length, forecast);
  }

  Bytes merged;
  Tensor base;
};

}  // namespace

Tensor RememberingBase(const Tensor& merged, const Tensor& base) {
  TensorData data = DataOf(merged);
  data.bytes = std::make_shared<MergedBytes>(BytesOf(merged), base);
  data.layout.reset();
  return MakeTensor(std::move(data));
}

std::optional<Tensor> UnmergedOf(const Tensor& tensor) {
  const auto* bytes = dynamic_cast<const MergedBytes*>(DataOf(tensor).bytes.get());
  if (bytes == nullptr || bytes->base.shape() != tensor.shape()) return std::nullopt;
  return bytes->base;
}

}  // namespace ckptest::detail

#include "support/weights.h"

#include <algorithm>
#include <cmath>

#include "dtypes/floats.h"
#include "support/testing.h"
#include "tensor/data.h"
#include "text/text.h"

namespace ckptest::test {
namespace {

// Splits the rows of each head into `outer` by `inner`, and exchanges the two.
Tensor WithHeadAxesExchanged(const Tensor& tensor, std::int64_t outer, std::int64_t inner) {
  const Shape shape = tensor.shape();
  const std::int64_t columns = shape.size() > 1 ? shape.back() : 1;
  return tensor.Reshaped({-1, outer, inner, columns}).Permuted({0, 2, 1, 3}).Reshaped(shape);
}

}  // namespace

Tensor Spliced(const Tensor& tensor, std::int64_t first, const std::vector<double>& values) {
  std::vector<double> all = Values(tensor);
  std::ranges::copy(values, all.begin() + first);
  return Tensor(tensor.shape(), std::move(all)).Cast(tensor.dtype());
}

Tensor AsQ4_0(const Tensor& tensor) {
  const std::vector<double> values = Values(tensor);
  std::vector<std::byte> bytes(values.size() / 32 * 18);
  for (std::size_t block = 0; block < values.size() / 32; ++block) {
    const std::span<const double> in = std::span(values).subspan(block * 32, 32);
    const double step = std::ranges::max(in, {}, [](double value) { return std::abs(value); }) / -8;
    const auto code = [&](double value) {
      return step == 0 ? 8 : std::min(15, static_cast<int>(value / step + 8.5));
    };
    std::byte* out = &bytes[block * 18];
    detail::EncodeFloats(DType::kF16, std::span(&step, 1), out);
    for (int i = 0; i < 16; ++i) out[2 + i] = std::byte(code(in[i]) | code(in[i + 16]) << 4);
  }
  return Tensor::FromBytes(DType::kQ4_0, tensor.shape(), bytes);
}

Tensor RopePermuted(const Tensor& tensor, std::int64_t head_size) {
  return WithHeadAxesExchanged(tensor, 2, head_size / 2);
}

Tensor RopeUnpermuted(const Tensor& tensor, std::int64_t head_size) {
  return WithHeadAxesExchanged(tensor, head_size / 2, 2);
}

std::string SafetensorsOf(const Checkpoint& checkpoint) {
  std::vector<std::string> fields;
  std::string payload;
  for (const std::string& name : checkpoint.names()) {
    const Tensor tensor = checkpoint.at(name);
    const detail::Bytes& bytes = detail::BytesOf(tensor);
    fields.push_back(detail::Cat('"', name, R"(":{"dtype":")", Name(tensor.dtype()),
                                 R"(","shape":)", detail::ShapeText(tensor.shape()),
                                 R"(,"data_offsets":[)", payload.size(), ',',
                                 payload.size() + bytes->size(), "]}"));
    payload += detail::ReadString(*bytes, 0, bytes->size());
  }
  const std::string header = detail::Cat('{', detail::Join(fields, ","), '}');
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + payload;
}

}  // namespace ckptest::test

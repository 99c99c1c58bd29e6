#include "ckptest/tensor.h"

#include <optional>
#include <ostream>
#include <utility>

#include "dtypes/dtype_table.h"
#include "dtypes/floats.h"
#include "dtypes/type_text.h"
#include "io/float_environment.h"
#include "io/read_watch.h"
#include "tensor/data.h"
#include "tensor/values.h"
#include "text/text.h"

namespace ckptest {

using detail::Cat;
using detail::DataOf;

namespace {

Tensor OverBytes(DType dtype, Shape shape, detail::Bytes bytes) {
  const std::optional<std::int64_t> needed = detail::StorageBytes(dtype, shape);
  const detail::DTypeInfo& info = detail::Info(dtype);
  if (!needed) {
    const bool is_ragged = detail::ElementCount(shape) && info.block_values > 1;
    throw UsageError(Cat(detail::TypeText(dtype, shape), " cannot be stored",
                         is_ragged ? Cat(": a row must be whole blocks of ", info.block_values)
                                   : ": the dtype or the shape is invalid"));
  }
  if (*needed != bytes->size()) {
    const bool in_values = info.block_values == 1 && bytes->size() % info.block_bytes == 0;
    const std::int64_t unit = in_values ? info.block_bytes : 1;
    throw UsageError(Cat(detail::TypeText(dtype, shape), " takes ",
                         detail::Count(*needed / unit, in_values ? "value" : "byte"), ", not ",
                         detail::Count(bytes->size() / unit)));
  }
  return detail::MakeTensor({.dtype = dtype, .shape = std::move(shape), .bytes = std::move(bytes)});
}

void RequireReadableRange(const Tensor& tensor, std::int64_t first, std::int64_t count) {
  detail::RequireReadable(tensor);
  if (first >= 0 && first <= tensor.size() && count <= tensor.size() - first) return;
  throw UsageError(Cat("cannot read ", detail::Count(count, "value"), " from position ", first,
                       " of ", detail::TypeText(tensor.dtype(), tensor.shape()), ", which has ",
                       detail::Count(tensor.size())));
}

// Where this thread's last Read stopped, if starting there afresh would be costly: a loop of small
// reads over a compressed tensor would otherwise inflate it from the start each time.
struct PausedRead {
  const detail::TensorData* tensor;
  std::int64_t next;
  detail::ValueReader reader;
};
thread_local std::optional<PausedRead> paused_read;

}  // namespace

Tensor::Tensor(Shape shape, std::vector<double> values)
    : Tensor(OverBytes(DType::kF64, std::move(shape), detail::OwnedBytes(std::move(values)))) {}

Tensor Tensor::FromBytes(DType dtype, Shape shape, std::span<const std::byte> bytes) {
  return OverBytes(dtype, std::move(shape),
                   detail::OwnedBytes(std::vector<std::byte>(bytes.begin(), bytes.end())));
}

Tensor Tensor::Borrow(DType dtype, Shape shape, std::span<const std::byte> bytes) {
  return OverBytes(dtype, std::move(shape), detail::BorrowedBytes(bytes));
}

DType Tensor::dtype() const { return DataOf(*this).dtype; }
Shape Tensor::shape() const { return DataOf(*this).shape; }

std::string Tensor::encoding() const {
  const detail::TensorData& data = DataOf(*this);
  return data.encoding.empty() ? std::string(Name(data.dtype)) : data.encoding;
}

std::int64_t Tensor::size() const {
  const detail::TensorData& data = DataOf(*this);
  return detail::ElementCount(data.shape).value_or(0) *
         detail::Info(data.dtype).values_per_element();
}

double Tensor::item() const {
  if (size() != 1) {
    throw UsageError(Cat("item() needs a tensor with one value, and ",
                         detail::TypeText(dtype(), shape()), " has ", detail::Count(size())));
  }
  double value = 0;
  Read(0, {&value, 1});
  return value;
}

void Tensor::Read(std::int64_t first, std::span<double> out) const {
  RequireReadableRange(*this, first, std::ssize(out));
  const detail::ReadPattern pattern = detail::BytesOf(*this)->pattern();
  const detail::DefaultFloatEnvironment environment;
  if (!pattern.sequential && pattern.task_bytes == 0) {
    return detail::WatchingReads([&] { detail::ValueReader(*this).Read(first, out); });
  }
  // Taken out while it is in use, since a Map callback may call Read too.
  std::optional<PausedRead> read = std::exchange(paused_read, std::nullopt);
  if (!read || read->tensor != data_.get() || read->next != first) {
    read.emplace(PausedRead{data_.get(), first, detail::ValueReader(*this)});
  }
  detail::WatchingReads([&] { read->reader.Read(first, out); });
  read->next = first + std::ssize(out);
  if (read->next < size()) paused_read = std::move(read);
}

void Tensor::Read(std::int64_t first, std::span<float> out) const {
  RequireReadableRange(*this, first, std::ssize(out));
  const detail::DefaultFloatEnvironment environment;
  std::vector<double> values;
  detail::WatchingReads([&] {
    for (std::int64_t at = 0; at < std::ssize(out); at += std::ssize(values)) {
      values.resize(std::min(detail::kValuesPerRead, std::ssize(out) - at));
      Read(first + at, values);
      detail::EncodeFloats(DType::kF32, values, std::as_writable_bytes(out.subspan(at)).data());
    }
  });
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  if (!detail::HoldsValue(tensor)) return out << "a Tensor with no value";
  const detail::TensorData& data = DataOf(tensor);
  if (data.origin && !data.origin->name.empty()) out << detail::NameText(data.origin->name) << ' ';
  return out << detail::TypeText(data.dtype, data.shape);
}

}  // namespace ckptest

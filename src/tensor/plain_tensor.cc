#include "tensor/plain_tensor.h"

#include <utility>

#include "tensor/data.h"

namespace ckptest::detail {

TensorData PlainTensor::data() const {
  TensorData data = {.dtype = form->dtype,
                     .shape = form->shape,
                     .bytes = Subrange(form->file, offset, form->bytes)};
  Origin& origin = data.origin.emplace();
  origin.file = form->file;
  origin.offset = offset;
  origin.module_version = form->module_version;
  return data;
}

Tensor PlainTable::TensorAt(std::size_t row) const {
  TensorData data = rows[row].tensor.data();
  data.origin->artifact = artifact;
  data.origin->name = artifact->tensor_names[row];
  data.origin->order = rows[row].order;
  return MakeTensor(std::move(data));
}

}  // namespace ckptest::detail

#include "models/schemes/scheme.h"

#include "dtypes/dtype_table.h"
#include "tensor/data.h"
#include "text/text.h"

namespace ckptest::detail {
namespace {

std::optional<std::string> WithOtherEnding(const Convention& convention, std::string_view name,
                                           std::string_view ending, std::string_view other) {
  if (!name.ends_with(ending)) return std::nullopt;
  name.remove_suffix(ending.size());
  const bool at_boundary = name.empty() || name.ends_with('.');
  if (!at_boundary && !convention.companion.starts_with('_')) return std::nullopt;
  return Cat(name, other);
}

}  // namespace

bool Convention::FitsPayload(DType dtype) const {
  const DTypeInfo& info = Info(dtype);
  const bool narrow = info.kind == DTypeKind::kFloat && info.block_bytes <= info.block_values;
  const bool integer = info.kind == DTypeKind::kInteger && info.block_bytes <= 4;
  switch (payload_type) {
    case PayloadType::kNarrowFloat:
      return narrow;
    case PayloadType::kInteger:
      return integer;
    case PayloadType::kNarrowFloatOrInteger:
      return narrow || integer;
    case PayloadType::kNVFP4:
      return dtype == DType::kNVFP4;
    default:
      return dtype == DType::kU8;
  }
}

bool Convention::FitsPayload(const Tensor& tensor) const {
  return payload_type == PayloadType::kFlattened ? MayBeFlattenedCodes(tensor)
                                                 : FitsPayload(tensor.dtype());
}

bool Convention::IsProvedByName(const Tensor& tensor) const {
  return naming == Naming::kDistinctive || (naming == Naming::kSingleValue && tensor.size() == 1);
}

std::optional<std::string> Convention::CompanionOf(std::string_view name) const {
  return WithOtherEnding(*this, name, payload, companion);
}

std::optional<std::string> Convention::PayloadOf(std::string_view name) const {
  return WithOtherEnding(*this, name, companion, payload);
}

bool MayBeFlattenedCodes(const Tensor& tensor) {
  const TensorData& data = DataOf(tensor);
  return data.dtype == DType::kU8 ||
         (data.shape.size() == 2 && data.shape[1] == 1 && !data.decoded_from);
}

}  // namespace ckptest::detail

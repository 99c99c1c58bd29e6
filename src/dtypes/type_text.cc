#include "dtypes/type_text.h"

#include <algorithm>

#include "dtypes/dtype_table.h"
#include "text/text.h"

namespace ckptest::detail {

std::string TypeText(DType dtype, const Shape& shape) { return Cat(Name(dtype), ShapeText(shape)); }

std::string PositionText(DType dtype, const Shape& shape, std::int64_t position) {
  const int parts = Info(dtype).values_per_element();
  std::int64_t element = position / parts;
  Shape coordinates(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0 && element > 0;) {
    const std::int64_t extent = std::max<std::int64_t>(shape[axis], 1);
    coordinates[axis] = element % extent;
    element /= extent;
  }
  if (parts == 1) return ShapeText(coordinates);
  return ShapeText(coordinates) + (position % 2 == 0 ? ".real" : ".imag");
}

}  // namespace ckptest::detail

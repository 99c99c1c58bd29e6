// The check of a checkpoint against a table of names, shapes and dtypes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "checks/check.h"

namespace ckptest::detail {

// TensorSpec, whose header needs GoogleMock.
struct WantedTensor {
  Shape shape;
  std::vector<DType> dtypes;
  bool optional;
};
using WantedTensors = std::map<std::string, WantedTensor>;

// Throws UsageError for an empty table, or an extent below -1.
Check SchemaCheck(WantedTensors wanted);

}  // namespace ckptest::detail

// Strict loading for an engine that does not use libtorch, and has its own table of names and
// shapes. Target: ckptest::matchers.
//
//   const Schema schema = {{"embed.weight", {.shape = {-1, 768}, .dtypes = {DType::kBF16}}},
//                          {"head.weight", {.shape = {-1, 768}, .optional = true}}};
//   EXPECT_THAT(Checkpoint::Open("model/"), MatchesSchema(schema));
//
// No other header includes this one, since a program may have a Schema of its own.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "ckptest/matchers/types.h"

namespace ckptest {

struct TensorSpec {
  Shape shape;                     // -1 stands for any extent.
  std::vector<DType> dtypes = {};  // Any, if it is empty.
  bool optional = false;           // The tensor may be absent. If it is there, it must fit.
};
using Schema = std::map<std::string, TensorSpec>;

// The checkpoint has these tensors and no others. It reads no values, and explains itself as
// LoadsStrictly does. Throws UsageError for an empty schema, or an extent below -1.
[[nodiscard]] CheckpointMatcher MatchesSchema(Schema schema);

}  // namespace ckptest

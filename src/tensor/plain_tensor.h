// Nearly every stored tensor is just a range of a file. A model may have a million of them, so
// these are held in a few bytes each, and become a Tensor only while somebody needs one.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "ckptest/tensor.h"
#include "io/file.h"

namespace ckptest::detail {

struct Artifact;

// What many tensors of a file have in common.
struct PlainForm {
  FilePtr file;
  DType dtype;
  Shape shape;
  std::int64_t bytes;
  std::optional<std::int64_t> module_version = {};  // See Origin.

  auto operator<=>(const PlainForm&) const = default;
};

struct PlainTensor {
  std::shared_ptr<const PlainForm> form;
  std::int64_t offset = 0;

  TensorData data() const;  // Its origin has no artifact and no name.
};

// The plain tensors of one artifact.
struct PlainTable {
  struct Row {
    PlainTensor tensor;  // With no form, if the tensor of this name is not plain.
    std::int32_t order;  // See Origin.
  };

  std::shared_ptr<const Artifact> artifact;
  std::vector<Row> rows;  // One for each of its tensor_names.

  Tensor TensorAt(std::size_t row) const;
};

}  // namespace ckptest::detail

// What a format reader gives: where each tensor's bytes lie, and what they are.
#pragma once

#include <string>
#include <vector>

#include "ckptest/checkpoint.h"
#include "tensor/data.h"
#include "tensor/extras.h"
#include "tensor/origin.h"

namespace ckptest::detail {

struct Index;

class StoredTensor {
 public:
  // A reader fills in the origin's file, offset and module_version; MakeCheckpoint does the rest.
  StoredTensor(std::string its_name, TensorData data)
      : name(std::move(its_name)), data_(std::make_unique<TensorData>(std::move(data))) {}
  // Far smaller and quicker, for a format whose files may have very many.
  StoredTensor(std::string its_name, PlainTensor plain)
      : name(std::move(its_name)), plain_(std::move(plain)) {}

  TensorData data() const { return data_ ? *data_ : plain_.data(); }
  DType dtype() const { return data_ ? data_->dtype : plain_.form->dtype; }
  const Shape& shape() const { return data_ ? data_->shape : plain_.form->shape; }
  std::optional<std::int64_t> bytes() const;  // Nothing, if it is unsupported.
  bool is_extra() const { return data_ && IsExtra(*data_); }
  Origin& origin() { return data_->origin.value(); }  // Of one that was given its data.

  std::string name;

 private:
  friend Checkpoint MakeCheckpoint(Index index);

  std::unique_ptr<TensorData> data_;
  PlainTensor plain_;
};

struct Index {
  Artifact artifact;
  std::vector<StoredTensor> tensors;  // In the order in which they were written.
};

// Throws ArtifactError for a duplicate name.
Checkpoint MakeCheckpoint(Index index);

}  // namespace ckptest::detail

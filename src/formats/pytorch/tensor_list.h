// Adds tensors to an index within its limits, and notes which zip member holds each.
#pragma once

#include <string>
#include <string_view>

#include "formats/index.h"
#include "formats/pytorch/rebuild.h"
#include "formats/pytorch/walk_budget.h"

namespace ckptest::detail {

class TensorList {
 public:
  TensorList(const OpenOptions& options, WalkBudget& budget, Index& index)
      : options_(options), budget_(budget), index_(index) {}

  const OpenOptions& options() const { return options_; }
  WalkBudget& budget() const { return budget_; }

  // The result is valid until the next call.
  Origin& Add(const SavedTensor& tensor, const Region& where, std::string_view name);

  TensorsByMember by_member;

 private:
  const OpenOptions& options_;
  WalkBudget& budget_;
  Index& index_;
};

// Bytes whose type is unknown, as a vector of U8.
SavedTensor UntypedTensor(const Region& bytes, std::string member);

}  // namespace ckptest::detail

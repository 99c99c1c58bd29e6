// The types that the matcher factories return.
#pragma once

#include <gmock/gmock.h>

#include <iosfwd>
#include <utility>

#include "ckptest/checkpoint.h"

namespace ckptest {

using TensorMatcher = ::testing::Matcher<const Tensor&>;
using CheckpointMatcher = ::testing::Matcher<const Checkpoint&>;

// Matches a Tensor or a Checkpoint, and converts to either matcher type.
class EitherMatcher {
 public:
  using is_gtest_matcher = void;

  // The two must have the same description.
  EitherMatcher(TensorMatcher for_tensor, CheckpointMatcher for_checkpoint)
      : for_tensor_(std::move(for_tensor)), for_checkpoint_(std::move(for_checkpoint)) {}

  bool MatchAndExplain(const Tensor& tensor, ::testing::MatchResultListener* listener) const {
    return for_tensor_.MatchAndExplain(tensor, listener);
  }
  bool MatchAndExplain(const Checkpoint& checkpoint,
                       ::testing::MatchResultListener* listener) const {
    return for_checkpoint_.MatchAndExplain(checkpoint, listener);
  }
  void DescribeTo(std::ostream* out) const { for_tensor_.DescribeTo(out); }
  void DescribeNegationTo(std::ostream* out) const { for_tensor_.DescribeNegationTo(out); }

 private:
  TensorMatcher for_tensor_;
  CheckpointMatcher for_checkpoint_;
};

}  // namespace ckptest

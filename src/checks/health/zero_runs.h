// Long runs of zeros, and which of them no sound tensor has.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "checks/health/profile.h"

namespace ckptest::detail {

// The row-major positions from `begin` up to `end`.
struct ZeroRun {
  std::int64_t begin = 0;
  std::int64_t end = 0;

  std::int64_t length() const { return end - begin; }
};

// Joins ranges of zeros, which are added in order, and remembers the long ones.
class ZeroRuns {
 public:
  explicit ZeroRuns(std::int64_t expert_values) : expert_values_(expert_values) {}

  void Add(ZeroRun run);
  void Merge(const ZeroRuns& later);

  // If there are so many that the tensor is sparse by design, only those as long as an expert.
  std::vector<ZeroRun> long_runs() const;
  bool is_sparse() const { return is_sparse_; }

 private:
  bool IsShort(const ZeroRun& run) const;
  void BecomeSparse();

  std::int64_t expert_values_;
  // The first and the last may be short, since a neighbouring segment may lengthen them.
  std::vector<ZeroRun> runs_;
  bool is_sparse_ = false;
};

// The longest run that padding, pruning and the like do not explain, if the tensor is otherwise
// dense. `zeros` counts all of its zeros.
std::optional<ZeroRun> FindHole(const TensorProfile& profile, const ZeroRuns& runs,
                                std::int64_t zeros);

}  // namespace ckptest::detail

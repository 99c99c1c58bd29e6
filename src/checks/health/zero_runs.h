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
  void Add(ZeroRun run);
  void Merge(const ZeroRuns& later);

  // Nothing, if there are so many that the tensor is sparse by design.
  std::vector<ZeroRun> long_runs() const;

 private:
  // The first and the last may be short, since a neighbouring segment may lengthen them.
  std::vector<ZeroRun> runs_;
  bool overflowed_ = false;
};

// The longest run that padding, pruning and the like do not explain, if the tensor is otherwise
// dense. `zeros` counts all of its zeros.
std::optional<ZeroRun> FindHole(const TensorProfile& profile, const ZeroRuns& runs,
                                std::int64_t zeros);

}  // namespace ckptest::detail

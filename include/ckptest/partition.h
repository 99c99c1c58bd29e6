// Splits one contract over a large checkpoint into test cases, which `ctest -j` or
// GTEST_TOTAL_SHARDS then spreads over cores or machines:
//
//   using Release = ::testing::TestWithParam<int>;
//   INSTANTIATE_TEST_SUITE_P(Parts, Release, ::testing::Range(0, 8));
//
//   TEST_P(Release, MatchesItsLock) {
//     const Lock lock = Lock::Open("model.lock.json");
//     const Part part = Partition(lock, 8).at(GetParam());
//     EXPECT_THAT(part.Of(Checkpoint::Open("model/")), MatchesLock(part.Of(lock)));
//   }
#pragma once

#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/lock.h"

namespace ckptest {

namespace detail {
struct PartAccess;
}  // namespace detail

// A range of names in bytewise order. Every possible name lies in exactly one part of a partition,
// so a missing or an unexpected tensor always fails some case.
class Part {
 public:
  bool contains(std::string_view name) const;

  // The tensors whose names lie in this part. Throws UsageError if there is none.
  Checkpoint Of(const Checkpoint& checkpoint) const;
  Lock Of(const Lock& lock) const;

  // Prints its number and its range.
  friend std::ostream& operator<<(std::ostream& out, const Part& part);

 private:
  friend struct detail::PartAccess;

  Part() = default;

  int index_ = 0;
  int count_ = 0;
  std::string begin_;
  std::optional<std::string> end_;  // The next part's `begin_`.
};

// Cuts the reference into `count` parts of about equal bytes, each with at least one tensor. It
// reads no values, and gives the same parts on every machine. Throws UsageError unless `count` is
// between 1 and the number of tensors.
std::vector<Part> Partition(const Checkpoint& reference, int count);
std::vector<Part> Partition(const Lock& reference, int count);

}  // namespace ckptest

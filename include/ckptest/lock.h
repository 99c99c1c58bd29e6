// What a checkpoint was, small enough to commit: each tensor's dtype, shape, SHA-256, norm and a
// sketch of its values. Make it once, on purpose; no matcher ever writes one.
//
//   Lock::Of(Checkpoint::Open("model/")).Write("model.lock.json");
//   ...
//   EXPECT_THAT(Checkpoint::Open("model/"), MatchesLock(Lock::Open("model.lock.json")));
#pragma once

#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ckptest/checkpoint.h"
#include "ckptest/options.h"

namespace ckptest {

namespace detail {
struct LockAccess;
struct LockData;
}  // namespace detail

struct LockOptions {
  NameTheFields _ = {};
  bool sketches = true;  // Without them a lock is an eighth of the size, and NearLock throws.
};

// Immutable, cheap to copy and safe to share between threads.
class Lock {
 public:
  // Reads every tensor once. Throws UsageError for a checkpoint with no tensors.
  static Lock Of(const Checkpoint& checkpoint);
  static Lock Of(const Checkpoint& checkpoint, const LockOptions& options);

  // Throws ArtifactError for a lock that is absent, damaged, or newer than this release.
  static Lock Open(const Path& path);

  // Holds nothing. It can be assigned to; any other use throws UsageError.
  Lock() = default;

  // Creates or replaces the file, atomically. The same tensors always give the same bytes.
  void Write(const Path& path) const;

  std::vector<std::string> names() const;  // Sorted bytewise.
  bool contains(std::string_view name) const;

  // Checkpoint's views on names, with the same rules.
  Lock Under(std::string_view prefix) const;
  Lock Select(std::string_view glob) const;
  Lock Select(std::initializer_list<std::string_view> globs) const;
  Lock Select(const std::vector<std::string>& globs) const;
  Lock Except(std::string_view glob) const;
  Lock Except(std::initializer_list<std::string_view> globs) const;
  Lock Except(const std::vector<std::string>& globs) const;
  Lock StripPrefixes(std::vector<std::string> prefixes) const;
  Lock Renamed(std::function<std::string(const std::string&)> rename) const;
  Lock SharedWith(const Checkpoint& other) const;
  Lock SharedWith(const Lock& other) const;

 private:
  friend struct detail::LockAccess;

  std::shared_ptr<const detail::LockData> data_;
};

// Prints the path and the number of tensors.
std::ostream& operator<<(std::ostream& out, const Lock& lock);

}  // namespace ckptest

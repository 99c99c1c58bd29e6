// Makes real system calls fail, for as long as an object lives.
#pragma once

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>

#include "support/testing.h"

namespace ckptest::test {

// Leaves the process `spare` more descriptors, of which the first is sure to be free.
class DescriptorShortage {
 public:
  explicit DescriptorShortage(int spare = 0) {
    const int lowest_free = dup(STDERR_FILENO);
    close(lowest_free);
    getrlimit(RLIMIT_NOFILE, &previous_);
    const rlimit limit = {static_cast<rlim_t>(lowest_free + spare), previous_.rlim_max};
    EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
  }
  DescriptorShortage(const DescriptorShortage&) = delete;
  DescriptorShortage& operator=(const DescriptorShortage&) = delete;
  ~DescriptorShortage() { setrlimit(RLIMIT_NOFILE, &previous_); }

 private:
  rlimit previous_ = {};
};

// Leaves `path`, which is `dir` or lies in it, only the rights in `kept`: 0111 lets a folder be
// entered but not listed. Root may do anything, so it acts as nobody meanwhile.
class DeniedAccess {
 public:
  DeniedAccess(const TempDir& dir, const Path& path, int kept = 0) : path_(path) {
    constexpr uid_t kNobody = 65534;
    std::filesystem::permissions(dir.path(), kOpenToAll);
    for (const Path& entry : std::filesystem::recursive_directory_iterator(dir.path())) {
      if (!is_symlink(entry)) std::filesystem::permissions(entry, kOpenToAll);
    }
    std::filesystem::permissions(path, static_cast<std::filesystem::perms>(kept));
    EXPECT_TRUE(user_ != 0 || seteuid(kNobody) == 0);
  }
  DeniedAccess(const DeniedAccess&) = delete;
  DeniedAccess& operator=(const DeniedAccess&) = delete;
  ~DeniedAccess() {
    EXPECT_EQ(seteuid(user_), 0);
    std::filesystem::permissions(path_, kOpenToAll);
  }

 private:
  static constexpr auto kOpenToAll = std::filesystem::perms::all;

  Path path_;
  uid_t user_ = geteuid();
};

}  // namespace ckptest::test

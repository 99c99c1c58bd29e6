// The lock file, as docs/internals/lock-format.md specifies it. People commit these files, so every
// later release must read what this one writes.
#pragma once

#include <filesystem>

#include "checks/lock/lock_data.h"
#include "io/atomic_write.h"

namespace ckptest::detail {

void WriteLockFile(const LockData& lock, const WriteAt& write);  // A piece at a time, in order.

// Throws ArtifactError, which says how to make the lock, if it is absent, damaged or too new.
LockData ReadLockFile(const std::filesystem::path& path);

}  // namespace ckptest::detail

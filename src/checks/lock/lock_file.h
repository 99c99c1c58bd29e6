// The lock file, as docs/locks.md specifies it. People commit these files, so every later release
// must read what this one writes.
#pragma once

#include <filesystem>
#include <string>

#include "checks/lock/lock_data.h"

namespace ckptest::detail {

std::string LockFileText(const LockData& lock);

// Throws ArtifactError, which says how to make the lock, if it is absent, damaged or too new.
LockData ReadLockFile(const std::filesystem::path& path);

}  // namespace ckptest::detail

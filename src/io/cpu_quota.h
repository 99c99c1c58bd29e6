// A container may see every core of its host, and be allowed the time of two.
#pragma once

#include <filesystem>
#include <optional>

namespace ckptest::detail {

// The tightest quota of this process's cgroup and of those above it, v1 or v2, rounded up to whole
// cores. /proc and /sys are looked for under `root`.
std::optional<int> CgroupCoreQuota(const std::filesystem::path& root = "/");

}  // namespace ckptest::detail

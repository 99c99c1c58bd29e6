#include "io/cpu_quota.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <locale>
#include <string>

#include "text/word_list.h"

namespace ckptest::detail {
namespace {

std::ifstream OpenCgroupFile(const std::filesystem::path& path) {
  std::ifstream file(path);
  file.imbue(std::locale::classic());
  return file;
}

// No quota is "max" in v2, and -1 in v1.
std::optional<int> QuotaOfGroup(const std::filesystem::path& group) {
  std::int64_t quota = 0;
  std::int64_t period = 0;
  if (!(OpenCgroupFile(group / "cpu.max") >> quota >> period)) {
    OpenCgroupFile(group / "cpu.cfs_quota_us") >> quota;
    OpenCgroupFile(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>(
      std::min<std::int64_t>((quota - 1) / period + 1, std::numeric_limits<int>::max()));
}

}  // namespace

std::optional<int> CgroupCoreQuota(const std::filesystem::path& root) {
  std::optional<int> least;
  // A container may have its own group mounted as the top, so a folder on the way may be absent.
  const auto walk = [&](const std::filesystem::path& top, std::filesystem::path group) {
    for (bool more = true; more; group = group.parent_path()) {
      if (const std::optional<int> quota = QuotaOfGroup(top / group))
        least = std::min(*quota, least.value_or(*quota));
      more = !group.empty();
    }
  };
  const std::filesystem::path mounts = root / "sys/fs/cgroup";
  walk(mounts, "");
  std::ifstream groups = OpenCgroupFile(root / "proc/self/cgroup");
  // "0::/a/b" in v2, and "4:cpu,cpuacct:/a/b" in v1.
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    const std::filesystem::path group = std::filesystem::path(path).relative_path();
    if (controllers.empty()) walk(mounts, group);
    if (std::ranges::count(WordsOf(controllers, ','), "cpu") == 0) continue;
    walk(mounts / "cpu", group);
    walk(mounts / controllers, group);
  }
  return least;
}

}  // namespace ckptest::detail

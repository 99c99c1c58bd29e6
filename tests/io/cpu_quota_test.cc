#include "io/cpu_quota.h"

#include "support/testing.h"

namespace ckptest::test {
namespace {

class CpuQuota : public ::testing::Test {
 protected:
  void Join(std::string_view groups) const { root.Write("proc/self/cgroup", groups); }
  void SetV2(const Path& group, std::string_view limit) const {
    root.Write("sys/fs/cgroup" / group / "cpu.max", limit);
  }
  void SetV1(const Path& group, std::string_view quota) const {
    root.Write("sys/fs/cgroup" / group / "cpu.cfs_quota_us", quota);
    root.Write("sys/fs/cgroup" / group / "cpu.cfs_period_us", "100000\n");
  }
  std::optional<int> Cores() const { return detail::CgroupCoreQuota(root.path()); }

  const TempDir root;
};

TEST_F(CpuQuota, IsTheTightestOfNestedGroupsRoundedUp) {
  Join("0::/pods/pod/container\n");
  SetV2("pods/pod/container", "max 100000\n");
  EXPECT_EQ(Cores(), std::nullopt);
  SetV2("pods", "800000 100000\n");
  SetV2("pods/pod", "250000 100000\n");
  SetV2("pods/neighbour", "100000 100000\n");
  EXPECT_EQ(Cores(), 3);
}

TEST_F(CpuQuota, IsFoundInVersion1) {
  Join("5:cpuset:/other\n4:cpu,cpuacct:/docker/id\n0::/\n");
  SetV1("cpu,cpuacct", "-1\n");
  SetV1("cpuset/other", "100000\n");
  EXPECT_EQ(Cores(), std::nullopt);
  SetV1("cpu,cpuacct/docker/id", "400000\n");
  EXPECT_EQ(Cores(), 4);
}

TEST_F(CpuQuota, IsFoundWhereAContainersOwnGroupIsTheTop) {
  Join("4:cpu,cpuacct:/docker/id\n");
  SetV1("cpu", "50000\n");
  EXPECT_EQ(Cores(), 1);
}

TEST_F(CpuQuota, IsAbsentWithoutFilesThatMakeSense) {
  EXPECT_EQ(Cores(), std::nullopt);
  Join("nonsense");
  SetV2("", "100000 0\n");
  EXPECT_EQ(Cores(), std::nullopt);
}

}  // namespace
}  // namespace ckptest::test

#include "tools/common/cpu_quota.h"

#include "tests/support/sandbox.h"

namespace trainer::test {
namespace {

using CpuQuota = Sandbox;

TEST_F(CpuQuota, IsTheLowestOfAGroupAndItsParentsInVersion2) {
  EXPECT_EQ(cli::cpu_quota("."), std::nullopt);
  write("proc/self/cgroup", "0::/jobs/a:b\n");
  write("sys/fs/cgroup/jobs/a:b/cpu.max", "max 100000\n");
  EXPECT_EQ(cli::cpu_quota("."), std::nullopt);
  write("sys/fs/cgroup/jobs/cpu.max", "800000 100000\n");
  EXPECT_EQ(cli::cpu_quota("."), 8);
  write("sys/fs/cgroup/jobs/a:b/cpu.max", "250000 100000\n");
  EXPECT_EQ(cli::cpu_quota("."), 2.5);
}

TEST_F(CpuQuota, IsFoundInAContainerOfVersion1) {
  // The path is the host's, and only the container's own group is mounted.
  write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n1:name=systemd:/x\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cli::cpu_quota("."), std::nullopt);
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
  EXPECT_EQ(cli::cpu_quota("."), 3);
}

}  // namespace
}  // namespace trainer::test

#include "base/cpu_quota.hpp"

#include <gtest/gtest.h>

#include <fstream>
#include <map>

namespace ferrule {
namespace {

std::optional<int> quota_with(const std::map<std::string, std::string>& files) {
  const auto root = std::filesystem::path(testing::TempDir()) / ("quota-" + std::to_string(getpid()));
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  const std::optional<int> quota = cpu_quota(root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(CpuQuota, TheTightestAncestorCountsAndIsRoundedUp) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "0::/pods/one"},
                        {"sys/fs/cgroup/pods/cpu.max", "250000 100000"},
                        {"sys/fs/cgroup/pods/one/cpu.max", "max 100000"}}),
            3);
}

TEST(CpuQuota, AContainerOfVersionOneSeesItsGroupAsTheRoot) {
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "5:cpuset:/docker/a\n4:cpu,cpuacct:/docker/a"},
                        {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000"},
                        {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000"}}),
            1);
}

TEST(CpuQuota, ThereMayBeNone) {
  EXPECT_EQ(quota_with({}), std::nullopt);
  EXPECT_EQ(quota_with({{"proc/self/cgroup", "4:cpu:/"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                        {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}),
            std::nullopt);
}

}  // namespace
}  // namespace ferrule

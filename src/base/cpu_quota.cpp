#include "base/cpu_quota.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>

namespace ferrule {
namespace {

namespace fs = std::filesystem;

/// Version 2 has "QUOTA PERIOD" or "max PERIOD" in one file. Version 1 has two, and -1 for no limit.
double cores_of_group(const fs::path& folder) {
  double quota = 0, period = 0;
  if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
    std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
    std::ifstream(folder / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? quota / period : HUGE_VAL;
}

}  // namespace

std::optional<int> cpu_quota(const fs::path& root) {
  double cores = HUGE_VAL;
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    // Any ancestor may set the limit, and in a container the mount's root is its own group.
    fs::path folder = root / "sys/fs/cgroup" / controllers;
    cores = std::min(cores, cores_of_group(folder));
    for (const fs::path& name : fs::path(path).relative_path())
      cores = std::min(cores, cores_of_group(folder /= name));
  }
  return cores < 1 << 20 ? std::optional(static_cast<int>(std::ceil(cores))) : std::nullopt;
}

}  // namespace ferrule

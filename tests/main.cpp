// Every test program starts here, with an empty tuning database of its own in place of the user's.
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  std::string folder = testing::TempDir() + "ferrule-test-XXXXXX";
  if (!mkdtemp(folder.data())) throw std::system_error(errno, std::generic_category(), folder);
  setenv("XDG_CONFIG_HOME", folder.c_str(), 1);
  for (const char* name :
       {"FERRULE_USER_DB_PATH", "MIOPEN_USER_DB_PATH", "FERRULE_PROBLEM_CACHE", "MIGRAPHX_PROBLEM_CACHE"}) {
    unsetenv(name);
  }
  const int status = RUN_ALL_TESTS();
  std::filesystem::remove_all(folder);
  return status;
}

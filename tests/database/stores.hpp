// What the tests of the stores share: a folder, sample records, and child processes.
#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <functional>
#include <set>
#include <sstream>

#include "base/mapped_file.hpp"
#include "base/write_file.hpp"
#include "database/records.hpp"

namespace ferrule {

inline void PrintTo(const Record& record, std::ostream* out) {
  database::for_each_field(record, [&](int, const auto& field) { *out << '[' << field << ']'; });
}

namespace database {

namespace fs = std::filesystem;

inline Record sample(const std::string& problem, const std::string& solver = "gemm", double ms = 1.5) {
  return {"card", problem, solver, "lib 1.0", 1, "tile=64", ms, 4096, false};
}

inline std::string contents(const std::string& path) { return std::string(MappedFile::open(path)->bytes()); }

/// The child fails if one of its expectations does.
inline pid_t start_child(const std::function<void()>& work) {
  (void)std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw std::system_error(errno, std::generic_category(), "fork");
  if (child > 0) return child;
  EXPECT_NO_THROW(work());
  (void)std::fflush(nullptr);
  _exit(testing::Test::HasFailure());
}

inline int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return status;
}

/// Runs `work(0)` to `work(count - 1)` in processes that start together.
inline void in_processes(int count, const std::function<void(int)>& work) {
  std::array<int, 2> gate = {};
  ASSERT_EQ(pipe(gate.data()), 0);
  std::vector<pid_t> children;
  for (int number = 0; number < count; ++number) {
    children.push_back(start_child([&] {
      close(gate[1]);
      char unused = 0;
      ASSERT_EQ(read(gate[0], &unused, 1), 0);
      work(number);
    }));
  }
  for (const int end : gate) close(end);
  for (const pid_t child : children) EXPECT_EQ(status_of(child), 0);
}

/// Root may write anywhere, so it takes another identity.
inline void as_ordinary_user(const std::function<void()>& work) {
  in_processes(1, [&](int) {
    if (geteuid() == 0) {
      ASSERT_EQ(setuid(65534), 0);
    }
    work();
  });
}

/// The lines that `work` and its child processes log.
inline std::vector<std::string> warnings_of(const std::function<void()>& work) {
  testing::internal::CaptureStderr();
  EXPECT_NO_THROW(work());
  std::istringstream text(testing::internal::GetCapturedStderr());
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  return lines;
}

inline testing::AssertionResult warns_once(std::string_view part, const std::function<void()>& work) {
  const auto lines = warnings_of(work);
  if (lines.size() == 1 && lines[0].starts_with("warning: ") && lines[0].find(part) != part.npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << "the log is: " << testing::PrintToString(lines);
}

class Stores : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(mkdtemp(folder.data()));
    fs::permissions(folder, static_cast<fs::perms>(0755));
    database = folder + "/tuning.sqlite";
    cache = folder + "/cache.json";
    set("MIOPEN_USER_DB_PATH", folder);
  }

  void TearDown() override {
    for (const char* name : variables_) unsetenv(name);
    fs::permissions(folder, fs::perms::owner_all);
    fs::remove_all(folder);
  }

  void set(const char* name, const std::string& value) {
    setenv(name, value.c_str(), 1);
    variables_.push_back(name);
  }

  std::set<std::string> files() const {
    std::set<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
    return names;
  }

  std::string folder = testing::TempDir() + "ferrule-stores-XXXXXX";
  std::string database, cache;

 private:
  std::vector<const char*> variables_;
};

}  // namespace database
}  // namespace ferrule

#include "stores.hpp"

#include <algorithm>
#include <cmath>
#include <csignal>
#include <random>
#include <thread>

#include "database/export_format.hpp"
#include "database/shipped.hpp"
#include "database/sqlite.hpp"
#include "database/user_database.hpp"

namespace ferrule::database {
namespace {

using Names = std::set<std::string>;

/// Enough for several pages of SQLite's.
Records batch(const std::string& problem, int count = 200, double ms = 1.5) {
  Records records;
  for (int solver = 0; solver < count; ++solver)
    records.push_back(sample(problem, format("solver {:04}", solver), ms));
  return records;
}

/// What holds of the user's database and of the problem cache alike.
class Writable : public Stores, public testing::WithParamInterface<Store> {
 protected:
  void SetUp() override {
    Stores::SetUp();
    use_folder(folder);
  }

  void use_folder(const std::string& place) {
    const bool is_cache = GetParam() == Store::ProblemCache;
    name = is_cache ? "cache.json" : "tuning.sqlite";
    path = place + "/" + name;
    set("MIOPEN_USER_DB_PATH", place);
    set("MIGRAPHX_PROBLEM_CACHE", is_cache ? path : "");
    set("MIOPEN_DEBUG_DISABLE_FIND_DB", is_cache ? "1" : "0");
  }

  static Records find(const std::string& problem) { return find_records(GetParam(), "card", problem); }

  std::string name, path;
};

INSTANTIATE_TEST_SUITE_P(Store, Writable, testing::Values(Store::User, Store::ProblemCache),
                         [](const auto& info) {
                           return info.param == Store::User ? "User" : "ProblemCache";
                         });

TEST_P(Writable, LookingAndErasingCreateNothing) {
  use_folder(folder + "/new");
  EXPECT_EQ(find("p"), Records());
  erase_records("card", "p");
  EXPECT_EQ(files(), Names());
}

TEST_P(Writable, SavingReplacesByKeyAndErasingTakesOneProblem) {
  use_folder(folder + "/new/deeper");
  Records rivals(4, sample("p"));
  rivals[1].solver_version = 2;
  rivals[2].library = "lib 2.0";
  rivals[3].solver = "winograd";
  Record elsewhere = sample("p");
  elsewhere.device = "other card";
  save_records(rivals);
  save_records(Records{elsewhere, sample("q'); DROP TABLE records; -- \"é\\")});
  EXPECT_EQ(find("p"), rivals);

  rivals[0] = {"card", "p", "gemm", "lib 1.0", 1, "", 7, int64_t{1} << 40, true};
  save_records(Records{sample("p", "gemm", 0.1), rivals[0]});
  EXPECT_EQ(find("p"), rivals);

  erase_records("card", "p");
  EXPECT_EQ(find("p"), Records());
  EXPECT_EQ(find("q'); DROP TABLE records; -- \"é\\").size(), 1);
  EXPECT_EQ(find_records(GetParam(), "other card", "p"), Records{elsewhere});
}

TEST_P(Writable, OneBadRecordSavesNone) {
  EXPECT_TRUE(warns_once("ms is nan", [] { save_records(Records{sample("p"), sample("q", "gemm", NAN)}); }));
  EXPECT_EQ(find("p"), Records());
}

TEST_P(Writable, EightProcessesLoseNothingWhileTheFileIsCreated) {
  use_folder(folder + "/new");
  const auto save_and_find = [](int process) {
    for (int round = 0; round < 8; ++round) {
      const Records own = batch(format("{} {}", process, round), 2);
      save_records(own);
      EXPECT_EQ(find(own[0].problem), own);
      save_records(Records{sample("shared", own[0].problem)});
    }
  };
  EXPECT_EQ(warnings_of([&] { in_processes(8, save_and_find); }), std::vector<std::string>());
  EXPECT_EQ(find("shared").size(), 64);
  for (int n = 0; n < 64; ++n) EXPECT_EQ(find(format("{} {}", n / 8, n % 8)).size(), 2);
}

TEST_P(Writable, ThreadsLoseNothing) {
  std::vector<std::jthread> threads;
  for (const Record& record : batch("p", 8)) {
    threads.emplace_back([record] {
      save_records({&record, 1});
      EXPECT_EQ(std::ranges::count(find("p"), record), 1);
    });
  }
  threads.clear();
  EXPECT_EQ(find("p"), batch("p", 8));
}

TEST_P(Writable, AKilledWriterLeavesOneWholeSave) {
  std::mt19937 random(1);
  const auto kill_writers = [&] {
    for (int round = 0; round < 40; ++round) {
      // Every fourth writer is the one that creates the file.
      if (round % 4 == 0) use_folder(format("{}/{}", folder, round));
      const pid_t writer = start_child([] {
        for (int ms = 0;; ++ms) save_records(batch("p", 200, ms));
      });
      usleep(random() % 10'000);
      kill(writer, SIGKILL);
      ASSERT_EQ(status_of(writer), SIGKILL);
      const Records found = find("p");
      if (round % 4 != 0 || !found.empty()) {
        ASSERT_EQ(found, batch("p", 200, found.at(0).ms));
      }
      save_records(batch("p"));
      ASSERT_EQ(find("p"), batch("p"));
    }
  };
  EXPECT_EQ(warnings_of(kill_writers), std::vector<std::string>());
}

TEST_P(Writable, ProcessesThatMeetDamageSetItAsideOnce) {
  save_records(batch("old"));
  const std::string cut = contents(path).substr(0, 8192);
  write_file(path, {cut});
  write_file(path + ".damaged-1", {"earlier"});
  EXPECT_TRUE(warns_once(path + ".damaged-2", [] {
    in_processes(8, [](int process) {
      if (process % 2 == 0) {
        EXPECT_EQ(find("old"), Records());
      }
      save_records(Records{batch("new", 8)[process]});
    });
  }));
  EXPECT_EQ(find("new"), batch("new", 8));
  EXPECT_EQ(contents(path + ".damaged-1"), "earlier");
  EXPECT_EQ(contents(path + ".damaged-2"), cut);
  EXPECT_EQ(files().size(), 3);
}

TEST_P(Writable, AFolderThatCannotBeMadeCostsOneWarning) {
  write_file(folder + "/file", {"text"});
  use_folder(folder + "/file/under");
  EXPECT_TRUE(warns_once("cannot be created", [] {
    for (int round = 0; round < 3; ++round) {
      save_records(batch("p", 1));
      EXPECT_EQ(find("p"), Records());
    }
  }));
}

TEST_P(Writable, AReadOnlyFileIsStillRead) {
  save_records(batch("p", 1));
  const std::string before = contents(path);
  for (const auto& [file_mode, folder_mode] : {std::pair(0444, 0555), {0666, 0555}, {0444, 0777}}) {
    fs::permissions(path, static_cast<fs::perms>(file_mode));
    fs::permissions(folder, static_cast<fs::perms>(folder_mode));
    EXPECT_TRUE(warns_once(path, [] {
      as_ordinary_user([] {
        save_records(batch("q", 1));
        erase_records("card", "p");
        EXPECT_EQ(find("p"), batch("p", 1));
      });
    }));
    EXPECT_EQ(contents(path), before);
  }
}

TEST_P(Writable, DamageThatCannotBeMovedCostsOneWarning) {
  save_records(batch("p"));
  fs::resize_file(path, 100);
  fs::permissions(path, static_cast<fs::perms>(0666));
  fs::permissions(folder, static_cast<fs::perms>(0555));
  EXPECT_TRUE(warns_once("cannot be renamed", [] {
    as_ordinary_user([] {
      EXPECT_EQ(find("p"), Records());
      save_records(batch("q", 1));
    });
  }));
  EXPECT_EQ(fs::file_size(path), 100);
}

TEST_P(Writable, AFolderInTheFilesPlaceStays) {
  fs::create_directory(path);
  EXPECT_TRUE(warns_once("not a regular file", [] { save_records(batch("p", 1)); }));
  EXPECT_TRUE(fs::is_directory(path));
}

TEST_P(Writable, ALinkStaysALink) {
  fs::create_directory(folder + "/real");
  fs::create_symlink("real/file", path);
  for (const char* problem : {"p", "q"}) save_records(batch(problem, 1));
  EXPECT_TRUE(fs::is_symlink(path));
  EXPECT_EQ(find("p"), batch("p", 1));
}

TEST_P(Writable, Format1IsRead) {
  fs::copy_file("tests/database/format1/" + name, path);
  const Records expected = {
      {"Example GPU", "conv f16[1, 8, 8, 4]", "ConvDirectNaive", "", 1, "", 12, 0, false},
      {"Example GPU", "conv f16[1, 8, 8, 4]", "ConvWinograd", "cuDNN 9.1", 2, "-1 \"é\"", 0.03125,
       5'000'000'000, true}};
  EXPECT_EQ(find_records(GetParam(), expected[0].device, expected[0].problem), expected);
  EXPECT_EQ(read_records("tests/database/format1/export.tsv"), expected);
}

using UserDatabase = Stores;

TEST_F(UserDatabase, EveryKindOfDamageIsSetAside) {
  save_records(batch("p"));
  const std::string whole = contents(database);
  const auto overwritten = [&](size_t at, size_t size) {
    return std::string(whole).replace(at, size, size, '\xff');
  };
  const std::vector<std::string> damaged = {"x",
                                            "This is not a database.\n",
                                            std::string(8192, '\0'),
                                            whole.substr(0, 50),
                                            whole.substr(0, 4096),
                                            whole.substr(0, whole.size() - 1),
                                            overwritten(100, 3996),
                                            overwritten(whole.size() - 4096, 4096),
                                            overwritten(whole.find("tile=64"), 4),
                                            overwritten(whole.find("workspace_bytes"), 4)};
  int number = 0;
  for (const std::string& bytes : damaged) {
    SCOPED_TRACE(++number);
    fs::remove(database);
    write_file(database, {bytes});
    EXPECT_TRUE(warns_once("is damaged", [] {
      EXPECT_EQ(find_records(Store::User, "card", "p"), Records());
      save_records(batch("q", 1));
    }));
    EXPECT_EQ(all_user_records(), batch("q", 1));
    EXPECT_TRUE(contents(format("{}.damaged-{}", database, number)) == bytes);
  }
}

TEST_F(UserDatabase, DamageAfterOpeningIsFoundByASave) {
  save_records(batch("p"));
  ASSERT_EQ(find_records(Store::User, "card", "p"), batch("p"));
  std::string bytes = contents(database);
  bytes.replace(bytes.size() - 4096, 4096, 4096, '\xff');
  write_file(database, {bytes});
  EXPECT_TRUE(warns_once("is damaged", [] { save_records(batch("p", 200, 9)); }));
  EXPECT_EQ(all_user_records(), batch("p", 200, 9));
  EXPECT_TRUE(contents(database + ".damaged-1") == bytes);
}

TEST_F(UserDatabase, ANewerOrForeignFileIsLeftUntouched) {
  for (const auto& [change, warning] : {std::pair("PRAGMA user_version = 2", "from a newer Ferrule"),
                                        {"PRAGMA application_id = 0", "not a Ferrule tuning database"}}) {
    fs::remove(database);
    save_records(batch("p", 1));
    Connection(database, Connection::Update).run(change);
    const std::string before = contents(database);
    EXPECT_TRUE(warns_once(warning, [] {
      in_processes(1, [](int) {
        EXPECT_EQ(find_records(Store::User, "card", "p"), Records());
        save_records(batch("q", 1));
        erase_records("card", "p");
      });
    }));
    EXPECT_TRUE(contents(database) == before);
    EXPECT_EQ(files(), Names{"tuning.sqlite"});
  }
}

TEST_F(UserDatabase, TheFolderFollowsTheEnvironment) {
  in_processes(1, [](int) {
    setenv("XDG_CONFIG_HOME", "/config", 1);
    setenv("HOME", "/home/user", 1);
    unsetenv("MIOPEN_USER_DB_PATH");
    EXPECT_EQ(user_database_path(), "/config/ferrule/tuning.sqlite");
    unsetenv("XDG_CONFIG_HOME");
    EXPECT_EQ(user_database_path(), "/home/user/.config/ferrule/tuning.sqlite");
    unsetenv("HOME");
    EXPECT_EQ(find_records(Store::User, "card", "p"), Records());
    EXPECT_TRUE(warns_once("set HOME", [] { save_records(batch("p", 1)); }));
  });
}

TEST_F(UserDatabase, DisablingLeavesOnlyTheProblemCache) {
  save_records(batch("p", 1));
  write_file(folder + "/card.tsv", {export_text(batch("p", 1))});
  set("MIOPEN_SYSTEM_DB_PATH", folder);
  set("MIOPEN_DEBUG_DISABLE_FIND_DB", "1");
  save_records(batch("q", 1));
  erase_records("card", "p");
  EXPECT_EQ(find_records(Store::User, "card", "p"), Records());
  EXPECT_EQ(find_records(Store::Shipped, "card", "p"), Records());
  EXPECT_EQ(all_user_records(), batch("p", 1));
}

using ProblemCache = Stores;

TEST_F(ProblemCache, IsCreatedByAnEmptySaveAndKeepsItsPermissions) {
  set("MIGRAPHX_PROBLEM_CACHE", cache);
  save_records({});
  EXPECT_EQ(files(), Names{"cache.json"});
  fs::permissions(cache, static_cast<fs::perms>(0640));
  save_records(batch("p", 1));
  EXPECT_EQ(fs::status(cache).permissions(), static_cast<fs::perms>(0640));
  EXPECT_EQ(find_records(Store::ProblemCache, "card", "p"), batch("p", 1));
  EXPECT_EQ(find_records(Store::User, "card", "p"), batch("p", 1));
}

TEST_F(ProblemCache, AnotherKindOfFileIsLeftUntouched) {
  const std::map<std::string, std::string> warnings = {
      {R"([[{"name": "gpu::mlir_op", "problem": "p"}, "v2:64,64"]])", "MIGraphX's problem cache"},
      {R"({"ferrule_problem_cache": 2, "records": {}})", "from a newer Ferrule"},
      {R"({"batch": 8})", "not a Ferrule problem cache"},
      {"\x08\x07 a model", "not a Ferrule problem cache"}};
  for (const auto& [text, warning] : warnings) {
    const std::string path = format("{}/{}.json", folder, text.size());
    set("MIGRAPHX_PROBLEM_CACHE", path);
    write_file(path, {text});
    EXPECT_TRUE(warns_once(warning, [] {
      EXPECT_EQ(find_records(Store::ProblemCache, "card", "p"), Records());
      save_records(batch("p", 1));
    }));
    EXPECT_EQ(contents(path), text);
  }
}

TEST_F(ProblemCache, AFileWithNothingInItIsTakenOver) {
  set("MIGRAPHX_PROBLEM_CACHE", cache);
  for (const char* text : {"", "\r\n", "{}", "[]", "\xef\xbb\xbf{}\r\n"}) {
    write_file(cache, {text});
    save_records(batch("p", 1));
    EXPECT_EQ(find_records(Store::ProblemCache, "card", "p"), batch("p", 1)) << text;
  }
}

TEST_F(ProblemCache, AnIncompleteRecordIsDamage) {
  set("MIGRAPHX_PROBLEM_CACHE", cache);
  write_file(cache, {R"({"ferrule_problem_cache": 1, "records": [{"device": "card"}]})"});
  EXPECT_TRUE(warns_once("cache.json.damaged-1", [] { find_records(Store::ProblemCache, "card", "p"); }));
}

using Shipped = Stores;

TEST_F(Shipped, TheBuiltInFilesAreExactExportsAndEveryRecordIsFound) {
  Records all;
  for (const EmbeddedFile& file : built_in_exports()) {
    const Records records = parse_export(file.text, file.name);
    EXPECT_TRUE(export_text(first_of_each_key(records)) == file.text) << file.name;
    all.insert(all.end(), records.begin(), records.end());
  }
  EXPECT_EQ(all_shipped_records().size(), all.size());
  for (const Record& r : all)
    EXPECT_EQ(std::ranges::count(find_records(Store::Shipped, r.device, r.problem), r), 1);
}

TEST_F(Shipped, AFolderOfExportsReplacesIt) {
  write_file(folder + "/a.tsv", {export_text({sample("p", "gemm", 2), sample("q")})});
  write_file(folder + "/b.tsv", {export_text({sample("p", "gemm", 1)})});
  write_file(folder + "/bad.tsv", {export_text({sample("r")}), "card\tr\n"});
  write_file(folder + "/README", {"Not an export."});
  set("MIOPEN_SYSTEM_DB_PATH", folder);
  EXPECT_TRUE(warns_once("bad.tsv: line 4", [] {
    EXPECT_EQ(find_records(Store::Shipped, "card", "p"), Records{sample("p", "gemm", 1)});
    EXPECT_EQ(all_shipped_records(), (Records{sample("p", "gemm", 1), sample("q")}));
  }));
  set("MIOPEN_SYSTEM_DB_PATH", folder + "/missing");
  EXPECT_TRUE(warns_once("No such file", [] { find_records(Store::Shipped, "card", "p"); }));
}

TEST(Export, AnyPlainTextAndTimeSurvives) {
  const std::array pieces = {"\"",           "'", " ",     "=", "-", "#", ",", ";", "\\", "a", "é",
                             "\xef\xbb\xbf", "😀", "device"};
  std::mt19937 random(2);
  Records records(500);
  for (Record& record : records) {
    for (std::string* text :
         {&record.device, &record.problem, &record.solver, &record.library, &record.configuration}) {
      for (size_t count = 1 + random() % 4; count > 0; --count) *text += pieces[random() % pieces.size()];
    }
    record.ms = std::ldexp(random(), -static_cast<int>(random() % 60));
  }
  const std::string text = export_text(records);
  EXPECT_EQ(parse_export(text, "export"), records);
  EXPECT_EQ(text.find("\t="), text.npos);
}

}  // namespace
}  // namespace ferrule::database

#include "tune/search.hpp"

#include <gtest/gtest.h>

#include "database/database.hpp"
#include "fake_target.hpp"
#include "problems.hpp"
#include "support/errors.hpp"
#include "tune/controls.hpp"

namespace ferrule {
namespace {

using Basis = Candidate::Basis;

constexpr std::string_view naive = "ConvDirectNaive", depthwise = "ConvDirectDepthwise",
                           implicit = "ConvImplicitGemmPanels", im2col = "ConvGemmIm2col";
/// A time above the cutoff, and one that no stall of the machine makes of a call that does not sleep.
constexpr double slow = 8;

class SearchTest : public testing::Test {
 protected:
  void TearDown() override {
    for (const char* name : variables_) unsetenv(name);
  }

  void set(const char* name, const std::string& value) {
    setenv(name, value.c_str(), 1);
    variables_.push_back(name);
  }

  Ranking rank(Effort effort) { return rank_solvers(problem_, target_, {.effort = effort}); }
  /// As compiling a model does.
  Ranking rank_by_default() { return rank_solvers(problem_, target_, {.is_default = true}); }
  std::string_view winner(Effort effort) { return rank(effort).candidates.at(0).solver->name(); }
  std::vector<Record> records() const { return find_records(Store::User, device_, database_key(problem_)); }

  std::string device_ = testing::UnitTest::GetInstance()->current_test_info()->name();
  FakeTarget target_{device_};
  /// 64 elements of result.
  Problem problem_ = conv_problem({});

 private:
  std::vector<const char*> variables_;
};

TEST_F(SearchTest, AMeasurementOverrulesTheCostModelAndIsRemembered) {
  const FakeSolver& favourite = target_.add(implicit, 0.01, slow);
  target_.add(im2col, 0.02, 0);
  EXPECT_EQ(winner(Effort::Immediate), implicit);
  EXPECT_TRUE(favourite.calls.empty());
  EXPECT_EQ(winner(Effort::Find), im2col);
  for (const Ranking& again : {rank(Effort::Find), rank(Effort::Immediate), rank_by_default()}) {
    EXPECT_EQ(again.timed, 0);
    EXPECT_EQ(again.candidates[0].solver->name(), im2col);
    EXPECT_EQ(again.candidates[0].basis, Basis::UserDatabase);
  }
}

TEST_F(SearchTest, ARivalThatMetAQuieterMachineLosesTheFinal) {
  // The check, two single calls and three samples.
  target_.add(implicit, 0.01, 0).behaviours[""] = {.sleep_ms = 20, .early_sleep_ms = 15, .early_calls = 6};
  target_.add(im2col, 0.02, 30);
  EXPECT_EQ(winner(Effort::Find), implicit);
  EXPECT_EQ(winner(Effort::Immediate), implicit);
}

TEST_F(SearchTest, ASecondSearchTimesNothingThoughTheFinalWasSlow) {
  target_.add(implicit, 0.01, 40);
  target_.add(im2col, 0.02, 0).behaviours[""] = {.sleep_ms = 60, .early_sleep_ms = -30, .early_calls = 6};
  target_.add(naive, 390, 0);
  rank(Effort::Find);
  EXPECT_EQ(rank(Effort::Find).timed, 0);
}

TEST_F(SearchTest, AWrongOutputCannotWin) {
  target_.add(implicit, 0.01, 0).behaviours[""].writes_nothing = true;
  target_.add(im2col, 0.02, 1).behaviours["lazy"].writes_nothing = true;
  const Ranking ranking = rank(Effort::Tune);
  ASSERT_EQ(ranking.candidates.size(), 1);
  EXPECT_EQ(ranking.candidates[0].solver->name(), im2col);
  EXPECT_EQ(ranking.candidates[0].configuration, "");
  EXPECT_TRUE(ranking.exclusions.at(0).reason.starts_with("its output is wrong"));
}

TEST_F(SearchTest, ASolverThatGaveAWrongOutputIsNotChosenLaterByItsEstimate) {
  target_.add(implicit, 0.01, 0).behaviours[""].writes_nothing = true;
  target_.add(im2col, 0.02, 1);
  rank(Effort::Find);
  EXPECT_EQ(winner(Effort::Immediate), im2col);
}

TEST_F(SearchTest, ACheckThatNoSolverPassesBarsNone) {
  target_.add(implicit, 0.01, 0).behaviours[""].writes_nothing = true;
  EXPECT_EQ(rank(Effort::Tune).candidates.at(0).basis, Basis::Estimate);
  EXPECT_TRUE(records().empty());
}

TEST_F(SearchTest, TuningLiftsTheBarOfASolverThatHasBeenMended) {
  FakeSolver& mended = target_.add(implicit, 0.01, 0);
  target_.add(im2col, 0.02, slow);
  mended.behaviours[""].writes_nothing = true;
  EXPECT_EQ(winner(Effort::Find), im2col);
  mended.behaviours[""].writes_nothing = false;
  EXPECT_EQ(winner(Effort::Find), im2col);
  EXPECT_EQ(winner(Effort::Tune), implicit);
}

TEST_F(SearchTest, ASolverThatFailsIsPassedOver) {
  target_.add(implicit, 0.01, 0).behaviours[""].fails = true;
  target_.add(im2col, 0.02, 0);
  EXPECT_EQ(winner(Effort::Find), im2col);
}

TEST_F(SearchTest, UnderABudgetEverySolverRunsBeforeAnyIsTuned) {
  FakeSolver& first = target_.add(implicit, 0.01, slow);
  first.behaviours["other"].sleep_ms = slow;
  const FakeSolver& second = target_.add(im2col, 0.02, 0);
  rank_solvers(problem_, target_,
               {.effort = Effort::Tune, .should_stop = [&] { return !second.calls.empty(); }});
  EXPECT_FALSE(first.calls.contains("other"));
  EXPECT_EQ(winner(Effort::Immediate), im2col);
}

TEST_F(SearchTest, AHopelessSolverIsNotRun) {
  problem_ = conv_problem({}, Direction::BackwardWeights);
  const FakeSolver& hopeless = target_.add(naive, 1e6, 0);
  target_.add(implicit, 0.01, 1);
  const Ranking ranking = rank(Effort::Tune);
  EXPECT_TRUE(hopeless.calls.empty());
  EXPECT_NE(ranking.candidates.at(1).note.find("hopeless"), std::string::npos);
}

TEST_F(SearchTest, ARecordHoldsOnlyForItsLibraryAndSolverVersion) {
  FakeSolver& solver = target_.add(implicit, 0.01, 0);
  EXPECT_EQ(rank(Effort::Find).timed, 1);
  solver.library_name = "library 2";
  EXPECT_EQ(rank(Effort::Find).timed, 1);
  solver.revision = 2;
  EXPECT_EQ(rank(Effort::Find).timed, 1);
  EXPECT_EQ(rank(Effort::Find).timed, 0);
}

TEST_F(SearchTest, TheSizeLimitIgnoresADirectRecordAndKeepsIt) {
  target_.add(depthwise, 0.01, 0);
  target_.add(implicit, 0.02, slow);
  EXPECT_EQ(winner(Effort::Find), depthwise);
  set("MIOPEN_CONV_DIRECT_MAX_SIZE", "63");
  EXPECT_EQ(winner(Effort::Find), implicit);
  EXPECT_EQ(winner(Effort::Immediate), implicit);
  EXPECT_EQ(records().size(), 2);
  for (const char* allowing : {"64", "0", "18446744073709551615"}) {
    set("MIOPEN_CONV_DIRECT_MAX_SIZE", allowing);
    EXPECT_EQ(winner(Effort::Immediate), depthwise);
  }
}

TEST_F(SearchTest, TheCutoffSkipsNaiveSolversBehindASlowBest) {
  const FakeSolver& skipped = target_.add(naive, 0.02, 0);
  target_.add(implicit, 0.01, slow);
  set("MIOPEN_SEARCH_CUTOFF", "1");
  EXPECT_EQ(winner(Effort::Find), implicit);
  EXPECT_TRUE(skipped.calls.empty());
  set("MIOPEN_SEARCH_CUTOFF", "0");
  EXPECT_EQ(winner(Effort::Find), naive);
}

TEST_F(SearchTest, TheCutoffImpliesALimitThatAnExplicitOneOverrides) {
  const auto of_size = [](int64_t size) {
    return conv_problem({.channels = 1, .filters = 1, .size = {size}, .taps = {1}});
  };
  constexpr auto limit = static_cast<int64_t>(Controls::implied_direct_limit);
  target_.add(naive, 0.01, 0);
  set("MIOPEN_SEARCH_CUTOFF", "1");
  problem_ = of_size(limit + 1);
  EXPECT_EQ(winner(Effort::Immediate), naive) << "the only solver stays";
  target_.add(implicit, 0.02, 0);
  EXPECT_EQ(winner(Effort::Immediate), implicit);
  problem_ = of_size(limit);
  EXPECT_EQ(winner(Effort::Immediate), naive);
  problem_ = of_size(limit + 1);
  set("MIOPEN_CONV_DIRECT_MAX_SIZE", "0");
  EXPECT_EQ(winner(Effort::Immediate), naive);
}

TEST_F(SearchTest, FindModes) {
  target_.add(implicit, 0.01, 0);
  EXPECT_EQ(rank_by_default().timed, 0);
  set("MIOPEN_FIND_MODE", "fast");
  EXPECT_EQ(rank(Effort::Find).timed, 0);
  set("MIOPEN_FIND_MODE", "3");
  EXPECT_EQ(rank_by_default().timed, 1);
  EXPECT_EQ(rank(Effort::Find).timed, 0);
  set("MIOPEN_FIND_MODE", "NORMAL");
  EXPECT_EQ(rank(Effort::Find).timed, 1);
  EXPECT_EQ(rank(Effort::Immediate).timed, 0);
  set("MIOPEN_FIND_MODE", "4");
  EXPECT_TRUE(fails_with("MIOPEN_FIND_MODE", check_search_settings));
}

TEST_F(SearchTest, FindEnforce) {
  target_.add(implicit, 0.01, slow).behaviours["quick"] = {};
  EXPECT_EQ(rank(Effort::Find).candidates[0].configuration, "");
  set("MIOPEN_FIND_ENFORCE", "SEARCH");
  EXPECT_EQ(rank_by_default().candidates[0].configuration, "quick");
  EXPECT_EQ(rank_by_default().timed, 0);
  set("MIOPEN_FIND_ENFORCE", "search_db_update");
  EXPECT_EQ(rank(Effort::Find).timed, 2);
  set("MIOPEN_FIND_ENFORCE", "DB_UPDATE");
  EXPECT_EQ(rank(Effort::Find).candidates[0].configuration, "quick");
  EXPECT_EQ(rank(Effort::Tune).timed, 2);
  set("MIOPEN_FIND_ENFORCE", "5");
  EXPECT_EQ(rank(Effort::Tune).candidates[0].configuration, "");
  EXPECT_TRUE(records().empty());
}

TEST_F(SearchTest, TuningLimits) {
  FakeSolver& solver = target_.add(implicit, 0.01, 0);
  for (const char* name : {"a", "b", "c", "d"}) solver.behaviours[name].sleep_ms = slow;
  set("MIOPEN_DEBUG_DISABLE_FIND_DB", "1");
  EXPECT_EQ(rank(Effort::Tune).timed, 5);
  set("MIOPEN_DEBUG_TUNING_ITERATIONS_MAX", "4");
  EXPECT_EQ(rank(Effort::Tune).timed, 4);
  set("MIOPEN_TUNING_PATIENCE", "2");
  EXPECT_EQ(rank(Effort::Tune).timed, 3);
  set("MIOPEN_TUNING_TIME_MS_MAX", "0");
  EXPECT_EQ(rank(Effort::Tune).timed, 1);
  set("MIGRAPHX_SKIP_BENCHMARKING", "1");
  EXPECT_EQ(rank(Effort::Tune).timed, 0);
}

TEST_F(SearchTest, AStoppedTuningKeepsItsBestAndIsTakenUpAgain) {
  FakeSolver& solver = target_.add(implicit, 0.01, slow);
  solver.behaviours["a"] = {};
  solver.behaviours["b"].sleep_ms = slow;
  rank_solvers(problem_, target_,
               {.effort = Effort::Tune, .should_stop = [&] { return solver.calls.contains("a"); }});
  EXPECT_FALSE(solver.calls.contains("b"));
  EXPECT_EQ(records().at(0).configuration, "a");
  EXPECT_EQ(rank(Effort::Tune).timed, 3);
  EXPECT_TRUE(records().at(0).is_tuned);
}

TEST_F(SearchTest, AProductGetsTheCallsThatWereAskedFor) {
  problem_ = product_problem(4, 4, 4);
  const FakeSolver& solver = target_.add("product", 0.01, 0);
  set("MIOPEN_DEBUG_DISABLE_FIND_DB", "1");
  const auto calls_besides_the_check = [&] {
    solver.calls.clear();
    rank_by_default();
    return solver.calls.empty() ? 0 : solver.calls[""] - 1;
  };
  EXPECT_EQ(calls_besides_the_check(), 0);
  set("MIGRAPHX_ENABLE_HIP_GEMM_TUNING", "1");
  EXPECT_EQ(calls_besides_the_check(), 1 + 40);
  set("MIGRAPHX_HIPBLASLT_WARMUP_ITERATIONS", "0");
  set("MIGRAPHX_HIPBLASLT_TUNING_ITERATIONS", "300");
  EXPECT_EQ(calls_besides_the_check(), 300);
}

}  // namespace
}  // namespace ferrule

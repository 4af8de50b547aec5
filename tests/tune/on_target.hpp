#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "api/compile.hpp"
#include "tune/trial.hpp"

namespace ferrule {

/// Opens the target that is its parameter, or skips the test.
class OnTarget : public testing::TestWithParam<TargetKind> {
 protected:
  void SetUp() override {
    try {
      target_ = open_target(GetParam(), 2);
    } catch (const InputError& missing) {
      GTEST_SKIP() << missing.what();
    }
  }

  const Solver& named(std::string_view name) const {
    return **std::ranges::find(target_->solvers(), name, &Solver::name);
  }
  bool has_wgmma() const { return std::ranges::count(target_->solvers(), "wgmma", &Solver::name) > 0; }

  /// The emulator has no races to show, and a sanitizer needs no repeats to find them.
  static int repeats() {
    return GetParam() == TargetKind::Emulated || std::getenv("FERRULE_TEST_ONCE") != nullptr ? 1 : 1000;
  }

  /// Of a prepared trial, two launches at a time, so that one starts while the other runs.
  static void expect_same_bits(Trial& trial) {
    trial.time(0, 1);
    const Tensor first = trial.output();
    for (int run = 0; run < repeats(); ++run) {
      trial.time(0, 2);
      ASSERT_EQ(std::memcmp(first.data(), trial.output().data(), first.bytes()), 0);
    }
  }

  std::shared_ptr<Target> target_;
};

}  // namespace ferrule

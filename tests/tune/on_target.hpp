#pragma once

#include <gtest/gtest.h>

#include "api/compile.hpp"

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

  std::shared_ptr<Target> target_;
};

}  // namespace ferrule

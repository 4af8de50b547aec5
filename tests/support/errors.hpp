#pragma once

#include <gtest/gtest.h>

#include "base/error.hpp"

namespace ferrule {

/// Whether `call` throws a Kind whose message contains `part`.
template <class Kind = InputError>
testing::AssertionResult fails_with(std::string_view part, const auto& call) {
  try {
    call();
  } catch (const Kind& error) {
    if (std::string_view(error.what()).find(part) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message is: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace ferrule

#pragma once

#include <set>

#include "base/error.hpp"

namespace ferrule {

/// The model may be valid, but cannot be compiled until more is known of its inputs: these values, or failing
/// that their ranks and sizes.
struct Undecided : InputError {
  explicit Undecided(const std::string& message, std::set<std::string> inputs = {})
      : InputError(message), values(std::move(inputs)) {}

  std::set<std::string> values;
};

}  // namespace ferrule

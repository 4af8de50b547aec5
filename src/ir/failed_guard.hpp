#pragma once

#include "base/error.hpp"
#include "sym/dim.hpp"

namespace ferrule {

/// A graph assumes something that does not hold. One that is imported for these sizes may not need to.
struct FailedGuard : InputError {
  FailedGuard(const std::string& message, Bindings mentioned)
      : InputError(message), sizes(std::move(mentioned)) {}

  /// Of the symbols that the guard mentions.
  Bindings sizes;
};

}  // namespace ferrule

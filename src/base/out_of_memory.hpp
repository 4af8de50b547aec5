#pragma once

#include "base/error.hpp"

namespace ferrule {

/// Of the host or a device. Whoever adds to a RunError's message keeps this kind, since callers act on it.
struct OutOfMemory : RunError {
  using RunError::RunError;
};

}  // namespace ferrule

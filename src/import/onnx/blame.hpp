#pragma once

#include "base/error.hpp"

namespace ferrule::onnx {

/// Runs `work`, and puts `place` before the message of any InputError.
auto blaming(std::string_view place, auto work) {
  try {
    return work();
  } catch (const InputError& error) {
    fail("{}: {}", place, error.what());
  }
}

}  // namespace ferrule::onnx

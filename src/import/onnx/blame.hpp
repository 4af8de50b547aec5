#pragma once

#include "sym/undecided.hpp"

namespace ferrule::onnx {

/// Runs `work`, and puts `place` before the message of any InputError.
auto blaming(std::string_view place, auto work) {
  try {
    return work();
  } catch (const Undecided& error) {
    throw Undecided(format("{}: {}", place, error.what()), error.sizes, error.values);
  } catch (const InputError& error) {
    fail("{}: {}", place, error.what());
  }
}

}  // namespace ferrule::onnx

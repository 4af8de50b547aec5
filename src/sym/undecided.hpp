#pragma once

#include <set>

#include "base/error.hpp"
#include "sym/dim.hpp"

namespace ferrule {

/// The model may be valid, but cannot be compiled until more is known of its inputs: what is named here, or
/// failing that all their ranks and sizes.
struct Undecided : InputError {
  explicit Undecided(const std::string& message, Dims open_sizes = {}, std::set<std::string> inputs = {})
      : InputError(message), sizes(std::move(open_sizes)), values(std::move(inputs)) {}

  Dims sizes;
  std::set<std::string> values;
};

/// For a size that decides what an operator does, and so cannot stay open.
inline int64_t fixed_size(Dim size, std::string_view what) {
  if (size.is_constant()) return size.value();
  throw Undecided(format("{} ({}) must be known when the model is compiled", what, to_string(size)), {size});
}

}  // namespace ferrule

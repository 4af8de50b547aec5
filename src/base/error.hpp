#pragma once

#include <stdexcept>

#include "base/format.hpp"

namespace ferrule {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The call, the model or an input is wrong. The message names the cause and, where there is one, the remedy.
struct InputError : Error {
  using Error::Error;
};

/// A valid call failed while running: an index out of range, exhausted memory, a device fault.
struct RunError : Error {
  using Error::Error;
};

/// One of our own invariants is broken.
struct InternalError : Error {
  using Error::Error;
};

template <class Kind = InputError, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> pattern, Args&&... args) {
  throw Kind(format_erased(pattern, fmt::make_format_args(args...)));
}

[[noreturn]] void fail_invariant(const char* condition, const char* file, int line);

}  // namespace ferrule

/// Checked in every build. Never for users' input.
#define FERRULE_ASSERT(...) \
  ((__VA_ARGS__) ? void() : ::ferrule::fail_invariant(#__VA_ARGS__, __FILE__, __LINE__))
#define FERRULE_UNREACHABLE() ::ferrule::fail_invariant("unreachable", __FILE__, __LINE__)

// Exceptions on one side of the C interface, statuses on the other.
#pragma once

#include <functional>
#include <span>

#include "base/error.hpp"
#include "ferrule/ferrule.h"

namespace ferrule::capi {

/// Makes the exception that is being handled this thread's last error.
ferrule_status report_exception() noexcept;
/// Leaves the thread as the caller had it.
void end_call() noexcept;

/// Every call that can fail is this around its work.
ferrule_status guarded(const auto& work) noexcept {
  ferrule_status status = FERRULE_OK;
  try {
    work();
  } catch (...) {
    status = report_exception();
  }
  end_call();
  return status;
}

/// Calls a user's function, and throws what its status stands for.
void call_back(const std::function<ferrule_status()>& function);

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) fail("{} is NULL", name);
  return *pointer;
}

inline std::string required_text(const char* text, const char* name) { return &required(text, name); }

/// The pointer may be null if there are none.
template <class T>
std::span<T> required_array(T* first, size_t count, const char* name) {
  return {count == 0 ? first : &required(first, name), count};
}

/// A copy with a final 0, for `ferrule_free`.
char* give_away(std::string_view bytes);

}  // namespace ferrule::capi

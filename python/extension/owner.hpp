#pragma once

#include "call.hpp"

namespace ferrule::python {

/// Freeing may wait for the GPU, so other threads run meanwhile.
template <class Handle, void (*release)(Handle*)>
struct Owner {
  Owner() = default;
  Owner(const Owner&) = delete;
  ~Owner() {
    Call scope;
    release(handle);
    scope.finish(FERRULE_OK);
  }

  Handle* handle = nullptr;
};

}  // namespace ferrule::python

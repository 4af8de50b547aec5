// Stacks that take turns on one thread. swapcontext would make two system calls for each turn.
#pragma once

#include "target/cuda/emulator/guarded_memory.hpp"

namespace ferrule::cuda {

/// A suspended stack. Switching to it uses it up.
using Continuation = void*;

/// Suspends the caller into `from`, and resumes `to`.
extern "C" void ferrule_switch_stack(Continuation* from, Continuation to);

class FibreStack {
 public:
  /// Forgets whatever was running on this stack. `body` must never return.
  Continuation start(void (*body)());

 private:
  GuardedMemory memory_{size_t{256} << 10, 16};
};

}  // namespace ferrule::cuda

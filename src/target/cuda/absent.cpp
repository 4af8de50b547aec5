// All that a build without the CUDA toolkit has of this folder.
#include "target/cuda/cuda.hpp"
#include "target/cuda/diagnose.hpp"

namespace ferrule::cuda {

std::shared_ptr<Target> make_gpu_target() {
  fail("no GPU: this build is CPU-only, since the CUDA toolkit was not found; install it and build again");
}

std::shared_ptr<Target> make_emulated_target() { return make_gpu_target(); }

void restore_callers_context() {}

Findings diagnose() {
  return {{Finding::State::Absent, "Support", "this build is CPU-only",
           "install the CUDA toolkit, and build again"}};
}

}  // namespace ferrule::cuda

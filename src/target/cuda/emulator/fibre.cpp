#include "target/cuda/emulator/fibre.hpp"

#include <cstdint>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

#ifndef __x86_64__
#error "The emulated GPU switches stacks only on x86-64. Configure with -DFERRULE_CUDA=OFF."
#endif

// A continuation is a stack pointer, above which lie the six registers that a callee must keep, then the
// address to return to.
asm(R"(
  .pushsection .text
  .globl ferrule_switch_stack
  .hidden ferrule_switch_stack
  .type ferrule_switch_stack, @function
ferrule_switch_stack:
  .irp name, rbp, rbx, r12, r13, r14, r15
  pushq %\name
  .endr
  movq %rsp, (%rdi)
  movq %rsi, %rsp
  .irp name, r15, r14, r13, r12, rbx, rbp
  popq %\name
  .endr
  ret
  .size ferrule_switch_stack, . - ferrule_switch_stack
  .popsection
)");

namespace ferrule::cuda {

Continuation FibreStack::start(void (*body)()) {
  struct Frame {
    uintptr_t registers[6];
    void (*resume)();
    /// Ends backtraces, and leaves the stack aligned as after a call.
    uintptr_t caller;
  };
#ifdef __SANITIZE_ADDRESS__
  // The last fibre's frames never returned, so their red zones are still marked.
  ASAN_UNPOISON_MEMORY_REGION(memory_.data(), memory_.size());
#endif
  Frame* frame = reinterpret_cast<Frame*>(memory_.data() + memory_.size()) - 1;
  *frame = {{}, body, 0};
  return frame;
}

}  // namespace ferrule::cuda

// Runs a test on the emulator, and on the card if there is one: --gtest_filter='*Card*' selects the second.
#pragma once

#include <gtest/gtest.h>

#include "target/cuda/driver/gpu.hpp"

namespace ferrule::cuda {

/// A kernel of up to 256 threads whose parameter `p` holds the addresses `void* buffers[4]`. `body` may use
/// what `declarations` defines, in which "$" stands for the kernel's name.
KernelSource test_kernel(const std::string& label, const std::string& body,
                         const std::string& declarations = "");

void launch(const Function& function, Queue& queue, const LaunchShape& shape, std::array<void*, 4> buffers);

/// Copies each of `buffers` to the device, launches, and copies them back.
void run(Gpu& gpu, const Function& function, const LaunchShape& shape, const Tensors& buffers);
void run(Gpu& gpu, const KernelSource& kernel, const LaunchShape& shape, const Tensors& buffers);

/// The message of the `Kind` that `action` throws.
template <class Kind, class Action>
std::string message_of(Action action) {
  try {
    action();
  } catch (const Kind& error) {
    return error.what();
  }
  return "nothing was thrown";
}

#define EXPECT_CONTAINS(text, part) EXPECT_PRED_FORMAT2(::testing::IsSubstring, part, text)

/// The parameter is "Emulator" or "Card".
class GpuTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override;

  std::shared_ptr<Gpu> gpu;
};

// NOLINTBEGIN(bugprone-macro-parentheses): `Suite` is a declarator.
#define FERRULE_GPU_SUITE(Suite)                                              \
  using Suite = GpuTest;                                                      \
  INSTANTIATE_TEST_SUITE_P(Gpu, Suite, ::testing::Values("Emulator", "Card"), \
                           [](const auto& test) { return test.param; })
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace ferrule::cuda

// The mistakes that the emulator exists to catch.
#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "gpu_test.hpp"
#include "target/cuda/driver/nvrtc.hpp"

namespace ferrule::cuda {
namespace {

constexpr int threads = 64;

class Emulation : public ::testing::Test {
 protected:
  /// Runs `body` with `f32* global`, whose 65 elements count from 0, and `f32* shared`, which has 65 too.
  std::vector<double> run_body(const std::string& body) {
    std::vector<double> values(threads + 1);
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i);
    const Tensor global = Tensor::from_reals(DType::F32, {threads + 1}, values);
    const std::string names =
        "f32 *global = (f32*)p.buffers[0], *shared = (f32*)shared_memory(); const u32 i = thread_index();\n";
    run(*gpu, test_kernel("mistake", names + body), {.threads = threads, .shared_bytes = 4 * (threads + 1)},
        {global});
    return global.to_reals();
  }

  std::string failure_of(const std::string& body) {
    return message_of<RunError>([&] { run_body(body); });
  }

  std::shared_ptr<Gpu> gpu = open_emulator();
};

bool has_nan(const std::vector<double>& values) {
  return std::ranges::any_of(values, [](double x) { return std::isnan(x); });
}

TEST_F(Emulation, RemovedBarrierChangesResult) {
  // The first barrier orders a read after a write, the second a write after a read.
  const auto swap_twice = [&](const char* first, const char* second) {
    return run_body(format(R"(
      shared[i] = global[i]; {}
      const f32 other = shared[i ^ 32]; {}
      shared[i] = other + 1; sync_threads();
      global[i] = shared[i ^ 32];)",
                           first, second));
  };
  const std::vector<double> right = swap_twice("sync_threads();", "sync_threads();");
  for (int i = 0; i < threads; ++i) EXPECT_EQ(right[i], i + 1);
  EXPECT_TRUE(has_nan(swap_twice("", "sync_threads();")));
  EXPECT_NE(swap_twice("sync_threads();", ""), right);
  EXPECT_NE(swap_twice("sync_warp();", "sync_warp();"), right);
}

TEST_F(Emulation, OrderOfThreadsVaries) {
  int wrong = 0;
  for (int i = 0; i < 16; ++i)
    wrong += has_nan(run_body("if (i == 0) *shared = 1; if (i == 40) *global = *shared;"));
  EXPECT_GT(wrong, 0);
  EXPECT_LT(wrong, 16);
}

TEST_F(Emulation, CopyLandsOnlyWhenWaitedFor) {
  const auto copy = [&](const char* wait) {
    return run_body(format(R"(
      if (i > 0) return;
      *shared = 5;
      copy_async_16(shared, global + 4, true); {}
      *global = *shared;)",
                           wait))[0];
  };
  EXPECT_EQ(copy("commit_copies(); wait_copies<0>();"), 4);
  EXPECT_TRUE(std::isnan(copy("commit_copies(); wait_copies<1>();")));
  EXPECT_TRUE(std::isnan(copy("wait_copies<0>();")));
}

TEST_F(Emulation, UnwrittenValuesArePoison) {
  EXPECT_TRUE(has_nan(run_body("global[i] = global[i + 2 * (i == 63)];")));
  EXPECT_TRUE(has_nan(run_body("if (i % 32 < 16) global[i] = shuffle_xor(global[i], 16);")));
  float fresh = 0;
  gpu->create_queue()->download(&fresh, gpu->allocate(4).get(), 4);
  EXPECT_TRUE(std::isnan(fresh));
}

TEST_F(Emulation, StrayAccessIsReported) {
  EXPECT_CONTAINS(failure_of("global[i + 2] = 0;"), "wrote just outside a buffer of 260 bytes");
  EXPECT_CONTAINS(failure_of("global[int(i) - 1] = 0;"), "wrote just outside a buffer of 260 bytes");
  EXPECT_CONTAINS(failure_of("if (i == 7) *global = global[1000];"),
                  "thread 7 made an access outside every buffer");
  EXPECT_CONTAINS(failure_of("shared[i + 2] = 0;"), "wrote outside shared memory");
  EXPECT_CONTAINS(failure_of("load_matrices(global);"), "outside shared memory");
  EXPECT_EQ(run_body("global[i] = 3;")[0], 3);
}

TEST_F(Emulation, MisalignedAccessIsReported) {
  EXPECT_CONTAINS(failure_of("*global = math::abs(*(const Vec<f32, 4>*)(global + 2))[1];"),
                  "misaligned access at mistake_");
  EXPECT_CONTAINS(failure_of("*(Vec<f32, 2>*)(shared + i) = {};"), "misaligned access at mistake_");
  EXPECT_CONTAINS(failure_of("copy_async_16(shared, global + 1, true);"), "misaligned 16-byte row");
}

TEST_F(Emulation, DivergenceIsReported) {
  EXPECT_CONTAINS(failure_of("if (i == 3) sync_warp(); else sync_threads();"),
                  "deadlock: 63 threads wait in sync_threads() and 1 elsewhere");
  EXPECT_CONTAINS(failure_of("if (i == 3) sync_warp(); else shuffle(i, 0);"), "has diverged from its warp");
}

TEST_F(Emulation, KernelMustWaitForPreviousOne) {
  const KernelSource hasty = {
      "hasty", {}, "struct hasty_params {}; FERRULE_KERNEL(hasty, 32, 1)(const hasty_params p) {}"};
  EXPECT_CONTAINS(message_of<RunError>([&] { run(*gpu, hasty, {.threads = 32}, {}); }),
                  "wait_for_previous_kernel");
}

TEST_F(Emulation, KernelMustAlsoCompileWithNvrtc) {
  if (!has_nvrtc()) GTEST_SKIP() << "NVRTC is missing";
  EXPECT_CONTAINS(message_of<InternalError>([&] { run_body("emulated::running->sync_threads();"); }),
                  "NVRTC rejects");
}

}  // namespace
}  // namespace ferrule::cuda

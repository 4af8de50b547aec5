// What both devices promise: memory, queues, recordings and the intrinsics of a block.
#include <algorithm>
#include <numeric>
#include <thread>

#include "base/error.hpp"
#include "gpu_test.hpp"

namespace ferrule::cuda {
namespace {

FERRULE_GPU_SUITE(Runtime);

/// x = 3 x + 1, whose result shows how often it ran.
std::shared_ptr<const Function> load_step(Gpu& gpu) {
  auto step =
      gpu.request(test_kernel("step", "allow_next_kernel(); i32& x = *(i32*)p.buffers[0]; x = 3 * x + 1;"));
  gpu.compile_requested();
  return step;
}

TEST_P(Runtime, RecordingRunsOnlyWhenReplayed) {
  const auto step = load_step(*gpu);
  const auto memory = gpu->allocate_shared(4);
  const auto& x = *static_cast<volatile int32_t*>(memory.get());
  const auto queue = gpu->create_queue();
  const auto replay = queue->record([&] {
    for (int i = 0; i < 3; ++i) launch(*step, *queue, {.threads = 1}, {memory.get()});
  });
  queue->record([] {})();
  queue->synchronize();
  EXPECT_EQ(+x, 0);
  replay();
  replay();
  queue->synchronize();
  EXPECT_EQ(+x, 364);
}

TEST_P(Runtime, QueueSurvivesFailedRecording) {
  const auto step = load_step(*gpu);
  const auto memory = gpu->allocate_shared(4);
  const auto queue = gpu->create_queue();
  const auto issue = [&] { launch(*step, *queue, {.threads = 1}, {memory.get()}); };
  const auto issue_and_wait = [&] {
    issue();
    queue->synchronize();
  };
  EXPECT_THROW(queue->record(issue_and_wait), InternalError);
  queue->record(issue)();
  issue_and_wait();
  EXPECT_EQ(*static_cast<int32_t*>(memory.get()), 4);
}

TEST_P(Runtime, EmptyWorkIsAllowed) {
  const auto step = load_step(*gpu);
  const auto nothing = gpu->allocate(0), memory = gpu->allocate_shared(4);
  const auto queue = gpu->create_queue();
  queue->upload(nothing.get(), nullptr, 0);
  launch(*step, *queue, {.grid = {1, 0, 1}, .threads = 1}, {memory.get()});
  queue->download(nullptr, nothing.get(), 0);
  EXPECT_EQ(*static_cast<int32_t*>(memory.get()), 0);
}

TEST_P(Runtime, ThreadsUploadAtOnce) {
  // Together, several times the card's staging memory.
  constexpr int64_t count = (3 << 20) + 5;
  std::vector<std::jthread> threads;
  for (int first = 0; first < 6; ++first) {
    threads.emplace_back([&, first] {
      const auto memory = gpu->allocate(4 * count);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(memory.get()) % 256, 0);
      std::vector<int32_t> values(count);
      std::iota(values.begin(), values.end(), first);
      const std::vector<int32_t> expected = values;
      const auto queue = gpu->create_queue();
      queue->upload(memory.get(), values.data(), 4 * count);
      std::ranges::fill(values, -1);
      queue->download(values.data(), memory.get(), 4 * count);
      EXPECT_TRUE(values == expected);
    });
  }
}

TEST_P(Runtime, ExcessiveAllocationIsRefused) {
  EXPECT_CONTAINS(message_of<RunError>([&] { gpu->allocate(int64_t{1} << 48); }), "out of memory");
  EXPECT_NE(gpu->allocate(1), nullptr);
}

TEST_P(Runtime, RejectedKernelIsNamedAndForgotten) {
  const KernelSource broken = test_kernel("broken", "no_such_function();");
  gpu->request(broken);
  EXPECT_CONTAINS(message_of<InternalError>([&] { gpu->compile_requested(); }), broken.name + ".cu");
  EXPECT_EQ(load_step(*gpu), load_step(*gpu));
}

TEST_P(Runtime, LaunchPastItsBoundsIsRefused) {
  const auto step = load_step(*gpu);
  const auto queue = gpu->create_queue();
  EXPECT_CONTAINS(message_of<RunError>([&] { launch(*step, *queue, {.threads = 512}, {}); }), "step_");
  EXPECT_THROW(launch(*step, *queue, {.grid = {1, 65536, 1}, .threads = 1}, {}), RunError);
}

TEST_P(Runtime, BlockGetsAllSharedMemory) {
  const auto bytes = static_cast<unsigned>(gpu->properties().shared_bytes_per_block);
  const Tensor result = Tensor::from_integers(DType::U32, {2}, {bytes, 1});
  run(*gpu, test_kernel("all_shared", R"(
        u32 *result = (u32*)p.buffers[0], *last = (u32*)(shared_memory() + result[0]) - 1;
        if (thread_index() == 255) *last = 7;
        sync_threads();
        if (thread_index() == 0) result[0] = *last, result[1] = u64(shared_memory()) % 128;)"),
      {.threads = 256, .shared_bytes = bytes}, {result});
  EXPECT_EQ(result.to_integers(), (Ints{7, 0}));
}

TEST_P(Runtime, EveryThreadOfGridRunsOnce) {
  const Tensor counts = Tensor::from_integers(DType::I32, {30}, Ints(30));
  const Tensor flags = Tensor::from_integers(DType::I32, {2}, {0, 0});
  run(*gpu, test_kernel("census", R"(
        const u32 block = block_index() + block_count() * (block_index(1) + block_count(1) * block_index(2));
        atomic_add((i32*)p.buffers[0] + block, thread_index() + block_count(2));
        thread_fence();
        i32* flags = (i32*)p.buffers[1];
        if (atomic_exchange(flags, 9) == 0) atomic_add(flags + 1, 1);)"),
      {.grid = {2, 3, 5}, .threads = 40}, {counts, flags});
  EXPECT_EQ(counts.to_integers(), Ints(30, 40 * 39 / 2 + 40 * 5));
  EXPECT_EQ(flags.to_integers(), (Ints{9, 1}));
}

TEST_P(Runtime, WarpsShuffleEveryWidthAndVote) {
  const Tensor results(DType::I64, {64, 5});
  run(*gpu, test_kernel("shuffles", R"(
        const i32 self = thread_index();
        i64* result = (i64*)p.buffers[0] + 5 * self;
        result[0] = shuffle_xor(i64(self) << 40 | self, 5);
        result[1] = convert<i64>(shuffle(convert<f16>(self), 31));
        result[2] = shuffle_xor(i8(-self), 16);
        result[3] = shuffle(self % 2 == 0, (self + 1) % warp_size);
        result[4] = warp_any(self == 50);)"),
      {.threads = 64}, {results});
  Ints expected;
  for (int64_t i = 0; i < 64; ++i) {
    expected.insert(expected.end(), {(i ^ 5) << 40 | (i ^ 5), i | 31, -(i ^ 16), i % 2, i / 32});
  }
  EXPECT_EQ(results.to_integers(), expected);
}

TEST_P(Runtime, FastFunctionsAreClose) {
  const Tensor x = Tensor::from_reals(DType::F32, {4}, {0.5, 0.5, 3, -140});
  run(*gpu, test_kernel("fast", R"(
        auto& x = *(Vec<f32, 4>*)p.buffers[0];
        x = {fast_exp2(x[0]), fast_tanh(x[1]), fast_reciprocal(x[2]), fast_exp2(x[3])};)"),
      {.threads = 1}, {x});
  const std::vector<double> results = x.to_reals();
  EXPECT_NEAR(results[0], 1.41421356, 0x1p-21);
  EXPECT_NEAR(results[1], 0.46211716, 0x1p-11);
  EXPECT_NEAR(results[2], 1.0 / 3, 0x1p-23);
  EXPECT_EQ(results[3], 0);
}

}  // namespace
}  // namespace ferrule::cuda

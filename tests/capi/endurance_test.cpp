// Threads, forks and leaks.
#include <malloc.h>
#include <sys/wait.h>

#include <fstream>
#include <thread>

#include "harness.hpp"

namespace ferrule::test {
namespace {

constexpr int thread_count = 8;

void on_each_thread(const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  for (int i = 0; i < thread_count; ++i) threads.emplace_back([&, i] { EXPECT_NO_THROW(work(i)); });
}

Program digits(const Options& options) { return Program("examples/digits/digits.onnx", options); }

using Threads = OnDevice;
FERRULE_TEST_ON(Threads, Device::Cpu, Device::Gpu);

/// Each meets the sizes in another order, in a program that has bound none of them.
TEST_P(Threads, ThatShareAProgramGetOneThreadsBits) {
  const Program alone = digits(options()), shared = digits(options());
  Tensors inputs;
  std::vector<Floats> expected;
  for (const int batch : {1, 2, 5, 64}) {
    inputs.push_back(on_device(seeded({batch, 1, 8, 8}, batch)));
    expected.push_back(floats_of(alone.run({inputs.back()})[1]));
  }
  on_each_thread([&](int thread) {
    for (size_t turn = thread; turn < thread + 24U; ++turn) {
      const Tensors given = {inputs[turn % 4]}, wanted = {Tensor(memory()), Tensor(memory())};
      const Tensors results =
          turn % 3 == 0 ? shared.run_async(given, wanted, nullptr) : shared.run(given, wanted);
      if (turn % 6 == 0) shared.wait();
      ASSERT_EQ(floats_of(results[1]), expected[turn % 4]);
    }
  });
}

TEST_P(Threads, CompileSaveAndFreeSideBySide) {
  const Tensor x = seeded({2, 1, 8, 8}, 0);
  const Floats expected = floats_of(digits(options()).run({x})[1]);
  const Program shared = digits(options());
  on_each_thread([&](int thread) {
    const Program own = thread % 2 == 0 ? digits(options()) : Program::from_bytes(shared.save_bytes());
    EXPECT_EQ(floats_of(own.run({x})[1]), expected);
    EXPECT_EQ(floats_of(shared.run({x})[1]), expected);
  });
}

TEST_P(Threads, ShareAModelThatIsCompiledForEachValue) {
  Graph graph;
  graph.input("x", {2, 2}).input("axes", {1}, FERRULE_I64);
  const Program program =
      compile(graph.node("ReduceSum", {"x", "axes"}, {"y"}, {{"keepdims", 0}}).output("y"));
  on_each_thread([&](int thread) {
    for (int turn = thread; turn < thread + 8; ++turn) {
      const Tensor sums = program.run({counting({2, 2}), tensor_of(Shape{turn % 2}, {1})})[0];
      EXPECT_EQ(floats_of(sums), (turn % 2 == 0 ? Floats{2, 4} : Floats{1, 5}));
    }
  });
}

TEST_P(Threads, ShareAConvolution) {
  const Tensor x = on_device(counting({1, 1, 4})), w = on_device(counting({1, 1, 2}, 1));
  const Convolution conv(FERRULE_CONV_FORWARD, x, w, counting({1, 1, 3}), {}, options());
  on_each_thread([&](int thread) {
    const Tensor y = on_device(counting({3}));
    conv.run(x.data(), w.data(), y.data(), thread % 2 == 0 ? nullptr : conv.find().front());
    EXPECT_EQ(floats_of(y), (Floats{2, 5, 8}));
  });
}

TEST(Fork, LeavesBothSidesTheirThreads) {
  const auto options = [] { return std::move(Options().target(FERRULE_TARGET_CPU).threads(2)); };
  const Program program = digits(options());
  const Tensor x = seeded({256, 1, 8, 8}, 0);
  const Floats expected = floats_of(program.run({x})[1]);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    const bool agree =
        floats_of(program.run({x})[1]) == expected && floats_of(digits(options()).run({x})[1]) == expected;
    _exit(agree ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(floats_of(program.run({x})[1]), expected);
}

/// What the process holds. Large blocks, files and a GPU's memory are all mappings.
struct Holdings {
  int64_t heap_bytes = 0, mappings = 0;

  static Holdings now() {
    std::ifstream maps("/proc/self/maps");
    const int64_t mappings = std::count(std::istreambuf_iterator(maps), {}, '\n');
    const struct mallinfo2 heap = mallinfo2();
    return {static_cast<int64_t>(heap.uordblks + heap.hblkhd), mappings};
  }
};

/// The least that malloc gives is 32 bytes, so a leak in each call is far above these bounds.
void expect_no_leak(int calls, const std::function<void()>& call) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "a sanitizer has a heap of its own";
#endif
  for (int i = 0; i < calls / 10; ++i) call();
  const Holdings before = Holdings::now();
  for (int i = 0; i < calls; ++i) call();
  const Holdings after = Holdings::now();
  testing::Test::RecordProperty("heap_growth", std::to_string(after.heap_bytes - before.heap_bytes));
  EXPECT_LT(after.heap_bytes - before.heap_bytes, 16'000);
  EXPECT_LT(after.mappings - before.mappings, 4);
}

using Leaks = OnDevice;
FERRULE_TEST_ON(Leaks, Device::Cpu, Device::Gpu);

TEST_P(Leaks, NoneIn100000Runs) {
  const Program program = compile(affine());
  const Tensors inputs = {on_device(counting({2, 4})), counting({3, 4})};
  int turn = 0;
  expect_no_leak(100'000, [&] { program.run({inputs[++turn / 8 % 2]}, {Tensor(memory()), Tensor()}); });
}

TEST_P(Leaks, NoneIn1000Compiles) {
  const Tensor x = seeded({1, 1, 8, 8}, 0);
  expect_no_leak(1000, [&] { digits(options().threads(1)).run({x}); });
}

}  // namespace
}  // namespace ferrule::test

// Ferrule beside another user of a real GPU.
#include <sys/wait.h>

#include <bit>
#include <thread>

#include "cuda_driver.hpp"
#include "harness.hpp"

namespace ferrule::test {
namespace {

class Streams : public OnDevice {
 protected:
  ~Streams() override {
    for (void* stream : streams_) cuda("cuStreamDestroy_v2", stream);
  }

  /// It does not wait for the default stream.
  void* new_stream() {
    check(ferrule_gpu_synchronize());
    cuda("cuStreamCreate", &streams_.emplace_back(), 1U);
    return streams_.back();
  }

  /// After a pause, so that work which does not wait for the stream sees the old elements.
  static void fill_late(const Tensor& tensor, float value, void* stream) {
    const auto pause = +[](void*) { std::this_thread::sleep_for(std::chrono::milliseconds(10)); };
    cuda("cuLaunchHostFunc", stream, pause, static_cast<void*>(nullptr));
    cuda("cuMemsetD32Async", tensor.data(), std::bit_cast<unsigned>(value), tensor.size(), stream);
  }

  static Floats read_in(void* stream, const Tensor& tensor) {
    Floats values(tensor.size());
    cuda("cuMemcpyDtoHAsync_v2", values.data(), tensor.data(), values.size() * sizeof(float), stream);
    cuda("cuStreamSynchronize", stream);
    return values;
  }

  static int64_t free_bytes() {
    int64_t free = 0, total = 0;
    cuda("cuMemGetInfo_v2", &free, &total);
    return free;
  }

 private:
  std::vector<void*> streams_;
};
FERRULE_TEST_ON(Streams, Device::Gpu);

TEST_P(Streams, OrderARunWithTheirOwnWork) {
  const Program program = compile(affine());
  const Tensor x = on_device(counting({2, 4}));
  for (void* stream : {new_stream(), static_cast<void*>(nullptr)}) {
    for (int turn = 0; turn < 6; ++turn) {
      fill_late(x, turn, stream);
      const Tensors results = program.run_async({x}, {Tensor(memory()), Tensor(memory())}, stream);
      EXPECT_EQ(read_in(stream, results[0]), Floats(8, 2 * turn + 1));
    }
  }
  fill_late(x, 10, nullptr);
  EXPECT_EQ(floats_of(program.run({x})[0]), Floats(8, 21));
}

TEST_P(Streams, AreNotWaitedFor) {
  const Program program = compile(affine());
  const Tensor x = on_device(counting({2, 4}));
  const Tensors outputs = {on_device(x), on_device(x)};
  void* stream = new_stream();
  for (int i = 0; i < 5; ++i) program.run_async({x}, outputs, stream);
  std::timed_mutex gate;
  std::unique_lock closed(gate);
  static bool opened_in_time = false;
  const auto pass = +[](void* mutex) {
    opened_in_time =
        std::unique_lock(*static_cast<std::timed_mutex*>(mutex), std::chrono::seconds(2)).owns_lock();
  };
  cuda("cuLaunchHostFunc", stream, pass, &gate);
  program.run_async({x}, outputs, stream);
  closed.unlock();
  program.wait();
  EXPECT_TRUE(opened_in_time);
}

TEST_P(Streams, BeyondTheLanesShareOneInOrder) {
  const Program program = compile(affine());
  std::vector<void*> streams;
  Tensors inputs, results;
  for (int i = 0; i < 7; ++i)
    streams.push_back(new_stream()), inputs.push_back(on_device(counting({1 << 16, 4})));
  for (int i = 0; i < 7; ++i) {
    fill_late(inputs[i], i, streams[i]);
    results.push_back(program.run_async({inputs[i]}, {Tensor(memory()), Tensor(memory())}, streams[i])[0]);
  }
  check(ferrule_gpu_order_streams(streams[6], streams[0]));
  EXPECT_EQ(read_in(streams[0], results[6]), Floats(1 << 18, 13));
  program.wait();
  for (int i = 0; i < 7; ++i) EXPECT_EQ(floats_of(results[i]), Floats(1 << 18, 2 * i + 1));
}

TEST_P(Streams, ThatAreBeingCapturedAreRefused) {
  const Program program = compile(affine());
  const Tensor x = on_device(counting({2, 4}));
  const Tensors outputs = {on_device(x), on_device(x)};
  void *stream = new_stream(), *graph = nullptr;
  program.run_async({x}, outputs, stream);
  cuda("cuStreamBeginCapture_v2", stream, 0);
  EXPECT_TRUE(throws("being captured", [&] { program.run_async({x}, outputs, stream); }));
  cuda("cuStreamEndCapture", stream, &graph);
  cuda("cuGraphDestroy", graph);
  EXPECT_EQ(floats_of(program.run({x})[0]), affine_of(x));
}

TEST_P(Streams, FindTheCallersContextStillCurrent) {
  const Program program = compile(affine());
  void *other = nullptr, *current = nullptr;
  cuda("cuCtxCreate_v2", &other, 0U, 0);
  EXPECT_EQ(floats_of(program.run({counting({2, 4})})[0]), affine_of(counting({2, 4})));
  cuda("cuCtxGetCurrent", &current);
  EXPECT_EQ(current, other);
  cuda("cuCtxDestroy_v2", other);
}

TEST_P(Streams, GetBackAllMemory) {
  const Tensor x = counting({1 << 20, 4});
  const auto use = [&] { compile(affine()).run({x}, {Tensor(memory()), Tensor()}); };
  use();
  const int64_t before = free_bytes();
  for (int i = 0; i < 20; ++i) use();
  EXPECT_LT(before - free_bytes(), 16 << 20);
}

TEST_P(Streams, AreRefusedInAForkedChild) {
  const Program program = compile(affine());
  const pid_t child = fork();
  if (child == 0) _exit(throws<RunError>("after a fork", [&] { program.run({counting({2, 4})}); }) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(floats_of(program.run({counting({1, 4})})[0]), (Floats{1, 3, 5, 7}));
}

}  // namespace
}  // namespace ferrule::test

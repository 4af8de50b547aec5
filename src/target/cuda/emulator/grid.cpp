#include "target/cuda/emulator/grid.hpp"

#include <algorithm>
#include <bit>
#include <csignal>
#include <cstring>
#include <deque>
#include <mutex>
#include <random>

#include "base/error.hpp"
#include "target/cuda/emulator/fibre.hpp"

namespace ferrule::cuda {
namespace {

using emulated::LaneData;
using emulated::WarpOperation;

constexpr unsigned warp_size = 32;
/// The unit of asynchronous copies and matrix loads.
constexpr size_t row_bytes = 16;

struct PendingCopy {
  void* destination;
  const void* source;
  int group;
};

struct Thread {
  Continuation continuation = nullptr;
  bool has_ended = false;
  std::vector<PendingCopy> copies;
  int committed_groups = 0;
};

/// Threads that wait for each other. As on a card, those that have ended are not waited for.
struct Barrier {
  unsigned first = 0, size = 0, alive = 0, waiting = 0;

  bool is_complete() const { return waiting > 0 && waiting == alive; }
};

struct Warp : Barrier {
  WarpOperation operation = WarpOperation::Sync;
  /// Operations use the two in turn: a lane can write the next while slower ones still read the last.
  std::array<std::array<LaneData, warp_size>, 2> data;
  int turn = 0;
};

class GridRunner;
thread_local GridRunner* running = nullptr;

class GridRunner final : public emulated::Block {
 public:
  GridRunner(const emulated::Entry& entry, const LaunchShape& shape, const void* parameter, uint64_t seed)
      : entry_(entry),
        parameter_(parameter),
        shared_(shape.shared_bytes, 128),
        threads_(shape.threads),
        warps_((shape.threads + warp_size - 1) / warp_size),
        random_(seed) {
    std::ranges::copy(shape.grid, count);
    shared = shared_.data();
  }

  /// Returns what went wrong, or nothing.
  std::string run() {
    const uint64_t blocks = uint64_t{count[0]} * count[1] * count[2];
    for_each_shuffled(blocks, [&](uint64_t block) {
      if (failure_.empty()) run_block(block);
    });
    if (!failure_.empty()) return format("block ({}): {}", join(index), failure_);
    return has_waited_for_previous_kernel ? "" : "no thread called wait_for_previous_kernel()";
  }

  /// Ends the launch from one of its threads.
  void abandon(const std::string& reason) {
    failure_ = format("thread {} {}", thread, reason);
    ferrule_switch_stack(&threads_[thread].continuation, host_);
  }

  void sync_threads() override {
    ++block_.waiting;
    if (block_.is_complete()) release(block_);
    yield();
  }

  const LaneData* exchange(WarpOperation operation, const LaneData& mine) override {
    Warp& warp = warps_[thread / warp_size];
    if (warp.waiting++ > 0 && warp.operation != operation) abandon("has diverged from its warp");
    warp.operation = operation;
    auto& lanes = warp.data[warp.turn];
    lanes[thread % warp_size] = mine;
    if (warp.is_complete()) finish_operation(warp);
    yield();
    return lanes.data();
  }

  void check_shared_row(const void* row) override {
    if (!shared_.contains(row, row_bytes)) abandon("used an address outside shared memory");
    check_row_alignment(row);
  }

  void copy_async(void* destination, const void* source) override {
    check_shared_row(destination);
    check_row_alignment(source);
    std::memset(destination, poison, row_bytes);
    threads_[thread].copies.push_back({destination, source, threads_[thread].committed_groups});
  }

  void commit_copies() override { ++threads_[thread].committed_groups; }

  void wait_copies(int groups_left) override {
    static constexpr std::array<char, row_bytes> zeros = {};
    Thread& self = threads_[thread];
    auto copy = self.copies.begin();
    for (; copy != self.copies.end() && copy->group < self.committed_groups - groups_left; ++copy) {
      std::memcpy(copy->destination, copy->source ? copy->source : zeros.data(), row_bytes);
    }
    self.copies.erase(self.copies.begin(), copy);
  }

  void fail_misaligned(const char* file, unsigned line) override {
    abandon(format("made a misaligned access at {}:{}", file, line));
  }

 private:
  /// Flips random bits of the index, so any two come in either order while a warp's lanes stay together.
  template <class Visit>
  void for_each_shuffled(uint64_t size, Visit visit) {
    const uint64_t span = std::bit_ceil(size), flips = random_() % span;
    for (uint64_t i = 0; i < span; ++i) {
      if ((i ^ flips) < size) visit(i ^ flips);
    }
  }

  void run_block(uint64_t block) {
    for (int axis = 0; axis < 3; block /= count[axis++]) index[axis] = block % count[axis];
    shared_.fill_with_poison();
    const auto size = static_cast<unsigned>(threads_.size());
    thread_local std::deque<FibreStack> stacks;
    if (stacks.size() < size) stacks.resize(size);
    for (unsigned i = 0; i < size; ++i) threads_[i] = {stacks[i].start(run_thread)};
    for (unsigned first = 0; first < size; first += warp_size) {
      const unsigned lanes = std::min(warp_size, size - first);
      static_cast<Barrier&>(warps_[first / warp_size]) = {first, lanes, lanes};
    }
    block_ = {0, size, size};
    release(block_);
    running = this;
    ferrule_switch_stack(&host_, take_next());
    running = nullptr;
    if (!failure_.empty()) return;
    if (block_.alive > 0) {
      failure_ = format("deadlock: {} threads wait in sync_threads() and {} for their warps", block_.waiting,
                        block_.alive - block_.waiting);
    } else if (shared_.take_overrun()) {
      failure_ = "a thread wrote outside shared memory";
    }
  }

  static void run_thread() {
    running->entry_.run_thread(*running, running->parameter_);
    running->end_thread();
  }

  void end_thread() {
    threads_[thread].has_ended = true;
    Warp& warp = warps_[thread / warp_size];
    --warp.alive;
    --block_.alive;
    if (warp.is_complete()) finish_operation(warp);
    if (block_.is_complete()) release(block_);
    yield();
  }

  void finish_operation(Warp& warp) {
    for (unsigned lane = 0; warp.alive < warp_size && lane < warp_size; ++lane) {
      if (lane < warp.size && !threads_[warp.first + lane].has_ended) continue;
      std::ranges::fill(warp.data[warp.turn][lane].bytes, poison);
    }
    warp.turn ^= 1;
    release(warp);
  }

  void release(Barrier& barrier) {
    barrier.waiting = 0;
    for_each_shuffled(barrier.size, [&](uint64_t i) {
      if (!threads_[barrier.first + i].has_ended) ready_.push_back(barrier.first + i);
    });
  }

  /// The latest thread to become ready, or the host when there is none.
  Continuation take_next() {
    if (ready_.empty()) return host_;
    thread = ready_.back();
    ready_.pop_back();
    return threads_[thread].continuation;
  }

  void yield() {
    const unsigned self = thread;
    const Continuation next = take_next();
    if (next == host_ || thread != self) ferrule_switch_stack(&threads_[self].continuation, next);
  }

  void check_row_alignment(const void* row) {
    if (reinterpret_cast<uintptr_t>(row) % row_bytes != 0) abandon("used a misaligned 16-byte row");
  }

  const emulated::Entry& entry_;
  const void* parameter_;
  GuardedMemory shared_;
  std::vector<Thread> threads_;
  std::vector<Warp> warps_;
  Barrier block_;
  std::vector<unsigned> ready_;
  Continuation host_ = nullptr;
  std::mt19937_64 random_;
  std::string failure_;
};

/// Turns a signal raised by a kernel into the failure of its launch. Any other goes to the earlier handler.
template <int Signal>
void catch_in_kernels() {
  static struct sigaction earlier;
  struct sigaction action = {};
  // The handler leaves by switching stacks, so nothing would unblock the signal.
  action.sa_flags = SA_NODEFER | SA_SIGINFO;
  action.sa_sigaction = [](int, siginfo_t* info, void*) {
    if (running)
      running->abandon(Signal == SIGFPE ? "divided by zero" : "made an access outside every buffer");
    sigaction(Signal, &earlier, nullptr);
    // A fault recurs by itself, but a signal that was sent does not.
    if (info->si_code <= 0) std::raise(Signal);
  };
  sigaction(Signal, &action, &earlier);
}

}  // namespace

void run_grid(const std::string& name, const emulated::Entry& entry, const LaunchShape& shape,
              const void* parameter, uint64_t seed) {
  static std::once_flag handlers;
  std::call_once(handlers, [] {
    catch_in_kernels<SIGSEGV>();
    catch_in_kernels<SIGFPE>();
  });
  const std::string failure = GridRunner(entry, shape, parameter, seed).run();
  if (!failure.empty()) fail<RunError>("emulated kernel {}: {}", name, failure);
}

}  // namespace ferrule::cuda

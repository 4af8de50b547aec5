#include "target/cuda/emulator/grid.hpp"

#include <algorithm>
#include <bit>
#include <csignal>
#include <cstring>
#include <deque>
#include <mutex>
#include <random>
#include <unordered_map>

#include "base/error.hpp"
#include "target/cuda/emulator/fibre.hpp"

namespace ferrule::cuda {
namespace {

using emulated::Deferred;
using emulated::Engine;
using emulated::LaneData;
using emulated::Scope;
using emulated::WarpOperation;

constexpr unsigned warp_size = 32, group_size = 128;
/// The unit of asynchronous copies and matrix loads.
constexpr size_t row_bytes = 16;

/// What a thread has given an engine and not yet waited for, each with the number of its group.
struct Backlog {
  std::vector<std::pair<int, Deferred>> work;
  int committed_groups = 0;
};

struct Thread {
  Continuation continuation = nullptr;
  bool has_ended = false;
  std::array<Backlog, 2> backlogs;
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

struct BlockState : Barrier {
  explicit BlockState(const LaunchShape& shape)
      : shared(shape.shared_bytes, 128),
        warps((shape.threads + warp_size - 1) / warp_size),
        groups((shape.threads + group_size - 1) / group_size) {}

  GuardedMemory shared;
  std::vector<Warp> warps;
  std::vector<Barrier> groups;
};

class GridRunner;
thread_local GridRunner* running = nullptr;

/// Runs one cluster at a time. Its threads are numbered through all its blocks.
class GridRunner final : public emulated::Block {
 public:
  GridRunner(const emulated::Entry& entry, const LaunchShape& shape, const void* parameter, uint64_t seed)
      : entry_(entry),
        parameter_(parameter),
        block_size_(shape.threads),
        threads_(size_t{shape.threads} * shape.cluster),
        random_(seed) {
    std::ranges::copy(shape.grid, count);
    while (blocks_.size() < shape.cluster) blocks_.emplace_back(shape);
  }

  /// Returns what went wrong, or nothing.
  std::string run() {
    const uint64_t blocks = uint64_t{count[0]} * count[1] * count[2];
    for_each_shuffled(blocks / blocks_.size(), [&](uint64_t cluster) {
      if (failure_.empty()) run_cluster(cluster * blocks_.size());
    });
    if (!failure_.empty()) return format("block ({}): {}", join(index), failure_);
    return has_waited_for_previous_kernel ? "" : "no thread called wait_for_previous_kernel()";
  }

  void abandon(const char* deed) override {
    failure_ = format("thread {} {}", thread, deed);
    ferrule_switch_stack(&threads_[current_].continuation, host_);
  }

  void sync(Scope scope) override {
    Barrier& barrier = barrier_of(scope);
    ++barrier.waiting;
    if (barrier.is_complete()) release(barrier);
    yield();
  }

  void sleep(const void* address) override {
    sleepers_[address].push_back(current_);
    yield();
  }

  void wake(const void* address) override {
    const auto woken = sleepers_.extract(address);
    if (!woken) return;
    ready_.insert(random_() % 2 == 0 ? ready_.begin() : ready_.end(), woken.mapped().begin(),
                  woken.mapped().end());
    // Sometimes they run before the waker goes on.
    if (random_() % 2 == 0) return;
    ready_.push_front(current_);
    yield();
  }

  char* shared_of(int of_rank, unsigned offset, unsigned bytes) override {
    if (of_rank >= std::ssize(blocks_) || blocks_[of_rank].alive == 0)
      abandon("used the shared memory of a block that is not running");
    const GuardedMemory& memory = blocks_[of_rank].shared;
    if (!memory.contains(memory.data() + offset, bytes)) abandon("used an address outside shared memory");
    return memory.data() + offset;
  }

  const LaneData* exchange(WarpOperation operation, const LaneData& mine) override {
    Warp& warp = blocks_[rank].warps[thread / warp_size];
    if (warp.waiting++ > 0 && warp.operation != operation) abandon("has diverged from its warp");
    warp.operation = operation;
    auto& lanes = warp.data[warp.turn];
    lanes[thread % warp_size] = mine;
    if (warp.is_complete()) finish_operation(warp);
    yield();
    return lanes.data();
  }

  void check_shared_row(const void* row) override {
    if (!blocks_[rank].shared.contains(row, row_bytes)) abandon("used an address outside shared memory");
    check_row_alignment(row);
  }

  void copy_async(void* destination, const void* source) override {
    static constexpr std::array<char, row_bytes> zeros = {};
    check_shared_row(destination);
    check_row_alignment(source);
    std::memset(destination, poison, row_bytes);
    using Ends = std::pair<void*, const void*>;
    Deferred copy = {[](const void* bytes) {
      const auto [to, from] = *static_cast<const Ends*>(bytes);
      std::memcpy(to, from, row_bytes);
    }};
    new (copy.bytes) Ends(destination, source ? source : zeros.data());
    defer(Engine::Copies, copy);
  }

  void defer(Engine engine, const Deferred& work) override {
    Backlog& backlog = backlog_of(engine);
    backlog.work.emplace_back(backlog.committed_groups, work);
  }

  void commit(Engine engine) override { ++backlog_of(engine).committed_groups; }

  void complete(Engine engine, int groups_left) override {
    auto& [work, committed_groups] = backlog_of(engine);
    auto next = work.begin();
    for (; next != work.end() && next->first < committed_groups - groups_left; ++next)
      next->second.run(next->second.bytes);
    work.erase(work.begin(), next);
  }

  void fail_misaligned(const char* file, unsigned line) override {
    abandon(format("made a misaligned access at {}:{}", file, line).c_str());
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

  Backlog& backlog_of(Engine engine) { return threads_[current_].backlogs.at(static_cast<size_t>(engine)); }

  Barrier& barrier_of(Scope scope) {
    if (scope == Scope::Group) return blocks_[rank].groups[thread / group_size];
    return scope == Scope::Block ? blocks_[rank] : cluster_;
  }

  void start_block(BlockState& block, unsigned first) const {
    const auto part = [&](unsigned number, unsigned size) {
      const unsigned members = std::min(size, block_size_ - number * size);
      return Barrier{first + number * size, members, members};
    };
    block.shared.fill_with_poison();
    static_cast<Barrier&>(block) = part(0, block_size_);
    for (unsigned i = 0; i < block.warps.size(); ++i)
      static_cast<Barrier&>(block.warps[i]) = part(i, warp_size);
    for (unsigned i = 0; i < block.groups.size(); ++i) block.groups[i] = part(i, group_size);
  }

  void run_cluster(uint64_t first_block) {
    for (int axis = 0; axis < 3; first_block /= count[axis++]) index[axis] = first_block % count[axis];
    rank = 0;
    const auto size = static_cast<unsigned>(threads_.size());
    thread_local std::deque<FibreStack> stacks;
    if (stacks.size() < size) stacks.resize(size);
    for (unsigned i = 0; i < size; ++i) threads_[i] = {stacks[i].start(run_thread)};
    for (unsigned i = 0; i < blocks_.size(); ++i) start_block(blocks_[i], i * block_size_);
    cluster_ = {0, size, size};
    release(cluster_);
    running = this;
    ferrule_switch_stack(&host_, take_next());
    running = nullptr;
    for (BlockState& block : blocks_) {
      if (failure_.empty() && block.alive > 0) {
        failure_ = format("deadlock: {} threads wait in sync_threads() and {} elsewhere", block.waiting,
                          block.alive - block.waiting);
      }
      if (failure_.empty() && block.shared.take_overrun()) failure_ = "a thread wrote outside shared memory";
    }
  }

  static void run_thread() {
    running->entry_.run_thread(*running, running->parameter_);
    running->end_thread();
  }

  void end_thread() {
    threads_[current_].has_ended = true;
    Warp& warp = blocks_[rank].warps[thread / warp_size];
    --warp.alive;
    if (warp.is_complete()) finish_operation(warp);
    for (const Scope scope : {Scope::Group, Scope::Block, Scope::Cluster}) {
      Barrier& barrier = barrier_of(scope);
      --barrier.alive;
      if (barrier.is_complete()) release(barrier);
    }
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
    current_ = ready_.back();
    ready_.pop_back();
    index[0] -= rank;
    rank = static_cast<int>(current_ / block_size_);
    index[0] += rank;
    thread = current_ % block_size_;
    shared = blocks_[rank].shared.data();
    return threads_[current_].continuation;
  }

  void yield() {
    const unsigned self = current_;
    const Continuation next = take_next();
    if (next == host_ || current_ != self) ferrule_switch_stack(&threads_[self].continuation, next);
  }

  void check_row_alignment(const void* row) {
    if (reinterpret_cast<uintptr_t>(row) % row_bytes != 0) abandon("used a misaligned 16-byte row");
  }

  const emulated::Entry& entry_;
  const void* parameter_;
  unsigned block_size_;
  std::vector<Thread> threads_;
  std::deque<BlockState> blocks_;
  Barrier cluster_;
  unsigned current_ = 0;
  std::deque<unsigned> ready_;
  std::unordered_map<const void*, std::vector<unsigned>> sleepers_;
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

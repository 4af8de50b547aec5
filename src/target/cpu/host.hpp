// What every CPU solver is given, and how it divides a step among threads.
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>

#include "base/divide_up.hpp"
#include "base/parallel.hpp"
#include "target/cpu/simd/simd.hpp"

namespace ferrule::cpu {

struct Host {
  const Simd& simd;
  int threads;
};

inline int64_t round_up(int64_t a, int64_t multiple) { return divide_up(a, multiple) * multiple; }

/// The size that cuts `total` into as few pieces as `limit` allows, and the most equal ones.
inline int64_t even_piece(int64_t total, int64_t limit, int64_t multiple = 1) {
  return total == 0 ? multiple : round_up(divide_up(total, divide_up(total, limit)), multiple);
}

/// Lays out a thread's scratch memory, each part on cache lines of its own.
class Scratch {
 public:
  int64_t reserve(int64_t bytes) { return std::exchange(bytes_, bytes_ + round_up(bytes, 64)); }
  int64_t reserve_floats(int64_t count) { return reserve(count * int64_t{sizeof(float)}); }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

inline float* floats_at(std::byte* scratch, int64_t offset) {
  return reinterpret_cast<float*>(scratch + offset);
}

/// How many threads are worth waking for about this many cycles of work.
inline int64_t useful_threads(const Host& host, double cycles) {
  constexpr double least_cycles = 15'000;
  return static_cast<int64_t>(std::clamp<double>(cycles / least_cycles, 1, host.threads));
}

/// Rows cut into blocks of nearly equal size.
struct Blocks {
  int64_t rows = 0, count = 1;
  /// All but the last block have a multiple of this many rows.
  int64_t multiple = 1;

  /// As few as `most` rows each allows; or more, down to `least` rows each, if that is what it takes to give
  /// the threads equal loads of the `tasks` that each block makes.
  static Blocks balanced(int64_t rows, int64_t most, int64_t least, int64_t tasks, int64_t threads) {
    int64_t count = divide_up(rows, most);
    while (count * tasks % threads != 0 && count * tasks < 16 * threads && rows / (count + 1) >= least)
      ++count;
    return {rows, count};
  }

  int64_t largest() const { return std::min(round_up(divide_up(rows, count), multiple), rows); }
  /// A block's first row, and how many it has.
  std::pair<int64_t, int64_t> operator[](int64_t block) const {
    const auto start = [&](int64_t i) {
      return std::min(divide_up(rows, multiple) * i / count * multiple, rows);
    };
    return {start(block), start(block + 1) - start(block)};
  }
};

/// Tasks of like cost, in one range for each thread.
struct Shares {
  int64_t tasks = 0, threads = 1, scratch_bytes = 0;

  int64_t workspace_bytes() const { return threads * scratch_bytes + 64; }

  /// Calls `body(begin, end, scratch)` for each range.
  template <class Body>
  void run(void* workspace, const Body& body) const {
    std::byte* aligned =
        static_cast<std::byte*>(workspace) + (0 - reinterpret_cast<uintptr_t>(workspace)) % 64;
    const auto run_shares = [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        body(tasks * i / threads, tasks * (i + 1) / threads, aligned + i * scratch_bytes);
      }
    };
    if (threads == 1) return run_shares(0, 1);
    // std::function holds a reference without allocating.
    parallel_for(threads, 1, std::cref(run_shares));
  }
};

}  // namespace ferrule::cpu

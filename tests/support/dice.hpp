#pragma once

#include <initializer_list>

#include "base/tensor.hpp"

namespace ferrule {

/// How many seeds a property test tries: `usual`, or FERRULE_TEST_SEEDS if that is more.
int seed_count(int usual);

/// Seeded choices that are the same on every machine.
class Dice {
 public:
  explicit Dice(uint64_t seed) : state_(seed) {}

  /// Both ends are included.
  int64_t roll(int64_t low, int64_t high);
  Ints rolls(int64_t count, int64_t low, int64_t high);
  bool one_in(int64_t odds) { return roll(1, odds) == 1; }
  Ints permutation(int size);

  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[roll(0, std::ssize(choices) - 1)];
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return pick(std::vector<T>(choices));
  }

 private:
  uint64_t state_;
};

}  // namespace ferrule

// The host compiles this file too.
#pragma once

namespace ferrule::device {

/// Divides numbers below 2^31 with one multiplication.
struct Divisor {
  int value;
  unsigned multiplier, shift;

  static constexpr Divisor of(long long value) {
    unsigned shift = 31;
    while (1LL << (shift - 31) < value) ++shift;
    return {int(value), unsigned(((1ULL << shift) + value - 1) / value), shift};
  }

  friend constexpr int operator/(int n, Divisor d) {
    return int(1ULL * unsigned(n) * d.multiplier >> d.shift);
  }
  friend constexpr int operator%(int n, Divisor d) { return n - n / d * d.value; }
};

}  // namespace ferrule::device

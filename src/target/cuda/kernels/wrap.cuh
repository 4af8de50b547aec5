// Extends a function from its native overloads to every type and width. For scalars, the first that applies:
//   1. An overload for exactly these types, or for pairs of them, is called.
//   2. Narrow floats count as f32, and mixed operands take their common type. An integer type that still has
//      no overload becomes f64.
//   3. A float result is rounded back to a narrow first operand's type, unless another operand was wider.
// Vectors go lane by lane, or pair by pair where there is a packed overload. Scalars beside them are
// repeated.
#pragma once

#include "prelude.cuh"

namespace ferrule::device::math {

/// `F::call` is the set of overloads.
template <class F, class... Args>
concept HasNative = requires(Args... args) {
  F::call(args...);
};

template <class F, class T, class... Rest>
FERRULE_DEVICE auto wrap(T x, Rest... rest);

template <class T>
FERRULE_DEVICE auto lane_of(const T& x, int i) {
  if constexpr (lane_count<T> == 0) {
    return x;
  } else {
    return x[i];
  }
}
template <class T>
using Lane = decltype(lane_of(T(), 0));

template <class T>
FERRULE_DEVICE auto widen(T x) {
  if constexpr (Narrow<T>) {
    return decode(x);
  } else {
    return x;
  }
}

template <class F, int N, class... Args>
FERRULE_DEVICE auto wrap_lanes(Args... args) {
  static_assert(((lane_count<Args> == 0 || lane_count<Args> == N) && ...), "the vectors' widths differ");
  using Result = decltype(wrap<F>(lane_of(args, 0)...));
  Vec<Result, N> result;
  if constexpr (HasNative<F, Vec<Lane<Args>, 2>...>) {
    FERRULE_UNROLL
    for (int i = 0; i < N; i += 2) {
      const int next = i + 1 < N ? i + 1 : i;
      const auto pair = F::call(Vec<Lane<Args>, 2>{lane_of(args, i), lane_of(args, next)}...);
      result[next] = pair[1];
      result[i] = pair[0];
    }
  } else if constexpr (Narrow<Result> && !HasNative<F, Lane<Args>...>) {
    // As a whole, so that pairs are rounded by one instruction.
    result = convert<Result>(wrap<F>(convert<f32>(args)...));
  } else {
    FERRULE_UNROLL
    for (int i = 0; i < N; ++i) result[i] = wrap<F>(lane_of(args, i)...);
  }
  return result;
}

template <class F, class T, class... Rest>
FERRULE_DEVICE auto wrap(T x, Rest... rest) {
  constexpr int width = (lane_count<T> | ... | lane_count<Rest>);
  if constexpr (HasNative<F, T, Rest...>) {
    return F::call(x, rest...);
  } else if constexpr (width > 0) {
    return wrap_lanes<F, width>(x, rest...);
  } else if constexpr (HasNative<F, Vec<T, 2>, Vec<Rest, 2>...>) {
    return F::call(splat<2>(x), splat<2>(rest)...)[0];
  } else {
    using Common = decltype((widen(x) + ... + widen(rest)));
    if constexpr (HasNative<F, Common, decltype(convert<Common>(rest))...>) {
      const auto result = F::call(convert<Common>(x), convert<Common>(rest)...);
      if constexpr (Narrow<T> && !(Real<Rest> || ...) && !Same<decltype(result), const bool>) {
        return convert<T>(result);
      } else {
        return result;
      }
    } else {
      static_assert(Integer<Common>, "the function does not take floats");
      return F::call(f64(x), f64(rest)...);
    }
  }
}

}  // namespace ferrule::device::math

/// Declares `math::name` from its overloads. The deleted one keeps C++ from converting an argument silently.
#define FERRULE_WRAP(name, ...)             \
  struct name##_overloads {                 \
    template <class... Args>                \
    static void call(Args...) = delete;     \
    __VA_ARGS__                             \
  };                                        \
  template <class... Args>                  \
  FERRULE_DEVICE auto name(Args... args) {  \
    return wrap<name##_overloads>(args...); \
  }

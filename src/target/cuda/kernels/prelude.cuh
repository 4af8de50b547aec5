// What every kernel can use: types, the card's intrinsics, conversions and shuffles.
#pragma once

#ifdef FERRULE_EMULATED
#include "emulated/intrinsics.cuh"
#else
#include "intrinsics.cuh"
#endif
#include "storage_types.cuh"
#ifndef FERRULE_EMULATED
#include "byte_pairs.cuh"
#endif

namespace ferrule::device {
namespace detail {

/// Rounds to odd, which keeps enough for a second rounding, to a narrow float, to be the correct one.
template <class T>
FERRULE_DEVICE f32 round_to_odd(T x) {
  if constexpr (sizeof(T) <= 2 || Same<T, f32>) {
    return f32(x);
  } else {
    if constexpr (Integer<T> && sizeof(T) == 8) {
      // The same step from 64 bits to the 53 of a double.
      const bool is_long = x >> 53 != 0 && x >> 53 != T(-1);
      if (is_long && (x & 0x7ff) != 0) x = (x & ~T(0x7ff)) | 0x800;
    }
    const f64 exact = f64(x);
    const f32 nearest = f32(exact);
    if (f64(nearest) == exact || exact != exact) return nearest;
    const bool rounded_away = (f64(nearest) > exact) == (exact > 0);
    return from_bits<f32>((bit_cast<u32>(nearest) - rounded_away) | 1);
  }
}

template <Integer To, Real From>
FERRULE_DEVICE To saturate(From x) {
  constexpr To highest = To(~u64(0) >> (64 - 8 * sizeof(To) + (To(-1) < 0)));
  constexpr To lowest = To(~highest);
  if (x != x) return 0;
  return x <= From(lowest) ? lowest : (x >= From(highest) ? highest : To(x));
}

/// Sends a scalar of any size through `move`, which takes a word.
template <class T, class Move>
FERRULE_DEVICE T move_by_words(T x, Move move) {
  const Bits<T> bits = bit_cast<Bits<T>>(x);
  if constexpr (sizeof(T) == 8) {
    const u64 low = move(u32(bits));
    return from_bits<T>(low | u64(move(u32(bits >> 32))) << 32);
  } else {
    return from_bits<T>(Bits<T>(move(bits)));
  }
}

}  // namespace detail

/// The cast of base/convert.hpp.
template <class To, class From>
FERRULE_DEVICE To convert(From x) {
  if constexpr (Same<To, From>) {
    return x;
  } else if constexpr (Narrow<From>) {
    return convert<To>(decode(x));
  } else if constexpr (requires { To::highest; }) {
    if constexpr (Real<From>) x = x < To::lowest ? To::lowest : (x > To::highest ? To::highest : x);
    return To::wrapped(convert<i32>(x));
  } else if constexpr (Narrow<To>) {
    To result;
    encode(detail::round_to_odd(x), result);
    return result;
  } else if constexpr (Real<From> && Integer<To> && !Same<To, bool>) {
    return detail::saturate<To>(x);
  } else if constexpr (Same<To, f32> && (Same<From, u8> || Same<From, i8>)) {
    // Under the exponent of 2^23 a byte is a float already, and the card converts only slowly.
    constexpr u32 bias = Same<From, i8> ? 128 : 0;
    return from_bits<f32>(0x4b000000 | (u8(x) ^ bias)) - (0x1p23F + bias);
  } else {
    return To(x);
  }
}

/// `To` is the type of a lane.
template <class To, class From, int N>
FERRULE_DEVICE Vec<To, N> convert(Vec<From, N> x) {
  constexpr bool in_pairs = Same<From, f32> && requires(Vec<From, 2> wide, Vec<To, 2> pair) {
    encode(wide, pair);
  };
  Vec<To, N> result;
  if constexpr (in_pairs) {
    FERRULE_UNROLL
    for (int i = 0; i + 1 < N; i += 2) {
      Vec<To, 2> pair;
      encode(Vec<From, 2>{x[i], x[i + 1]}, pair);
      result[i] = pair[0];
      result[i + 1] = pair[1];
    }
  }
  FERRULE_UNROLL
  for (int i = in_pairs ? N / 2 * 2 : 0; i < N; ++i) result[i] = convert<To>(x[i]);
  return result;
}

/// The `x` of another lane. The whole warp must call these together.
template <class T>
FERRULE_DEVICE T shuffle(T x, int lane) {
  return detail::move_by_words(x, [=](u32 word) { return shuffle_word(word, lane); });
}
template <class T>
FERRULE_DEVICE T shuffle_xor(T x, int mask) {
  return detail::move_by_words(x, [=](u32 word) { return shuffle_word_xor(word, mask); });
}

}  // namespace ferrule::device

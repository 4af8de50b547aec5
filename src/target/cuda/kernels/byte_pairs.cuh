// The card rounds two floats to 8 bits at once. `encode` gives what `convert` gives for each alone.
#pragma once

#include "storage_types.cuh"

namespace ferrule::device {

// The instructions take the higher element first.

/// Saturates both, and puts them below the low half of `rest`. ptxas folds a conversion from f32 into it.
template <class T>
FERRULE_DEVICE u32 pack_bytes(i32 low, i32 high, u32 rest) {
  if constexpr (Same<T, u8>) {
    asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;" : "=r"(rest) : "r"(high), "r"(low), "r"(rest));
  } else {
    asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, %3;" : "=r"(rest) : "r"(high), "r"(low), "r"(rest));
  }
  return rest;
}

template <class T>
requires Same<T, u8> || Same<T, i8> FERRULE_DEVICE void encode(Vec<f32, 2> x, Vec<T, 2>& result) {
  result = bit_cast<Vec<T, 2>>(u16(pack_bytes<T>(__float2int_rz(x[0]), __float2int_rz(x[1]), 0)));
}

/// After rounding to the nearest whole number.
template <class T, int N>
requires(N % 4 == 0) FERRULE_DEVICE void encode_nearest(Vec<f32, N> x, Vec<T, N>& result) {
  Vec<u32, N / 4> words = {};
  FERRULE_UNROLL
  for (int i = N - 2; i >= 0; i -= 2)
    words[i / 4] = pack_bytes<T>(__float2int_rn(x[i]), __float2int_rn(x[i + 1]), words[i / 4]);
  result = bit_cast<Vec<T, N>>(words);
}

#if __CUDA_ARCH__ >= 890
FERRULE_DEVICE void encode(Vec<f32, 2> x, Vec<f8e4m3fn, 2>& result) {
  // The instruction saturates, where a cast gives NaN. 464 is half a step past the largest value.
  const auto checked = [](f32 value) { return fabsf(value) > 464 ? from_bits<f32>(0x7fc00000) : value; };
  u16 packed;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(packed) : "f"(checked(x[1])), "f"(checked(x[0])));
  result = bit_cast<Vec<f8e4m3fn, 2>>(packed);
}
#endif

}  // namespace ferrule::device

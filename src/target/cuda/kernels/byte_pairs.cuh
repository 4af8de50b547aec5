// The card rounds two floats to 8 bits at once. Each of these gives what `convert` gives for the two alone.
#pragma once

#include "storage_types.cuh"

namespace ferrule::device {

// The instructions take the higher element first.

FERRULE_DEVICE void encode(Vec<f32, 2> x, Vec<u8, 2>& result) {
  u32 packed;
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;"
      : "=r"(packed)
      : "r"(__float2int_rz(x[1])), "r"(__float2int_rz(x[0])));
  result = bit_cast<Vec<u8, 2>>(u16(packed));
}

FERRULE_DEVICE void encode(Vec<f32, 2> x, Vec<i8, 2>& result) {
  u32 packed;
  asm("cvt.pack.sat.s8.s32.b32 %0, %1, %2, 0;"
      : "=r"(packed)
      : "r"(__float2int_rz(x[1])), "r"(__float2int_rz(x[0])));
  result = bit_cast<Vec<i8, 2>>(u16(packed));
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

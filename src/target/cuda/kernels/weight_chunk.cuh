// What streamed.cuh and matvec.cuh share: a lane's part of a chunk of weights, and the store of four results.
//
// Codes become floats without a conversion, by being put under the exponent of a number whose last digit is
// worth 1. Only the zero is taken off them: the scale is applied to a group's sum, in f32.
#pragma once

#include "fused.cuh"
#include "streamed_params.cuh"

namespace ferrule::device {

/// `Scale` and `Zero` count only if the weights have such bytes. Factors come in twos, for the lane's
/// columns.
template <class T, class Scale, class Zero, StreamedWeights Form>
struct WeightChunk {
  static constexpr int bits = Form.bits, groups = Form.groups(), vectors = Form.chunk() * bits / 256;
  static constexpr bool has_codes = bits <= 8;
  static constexpr int middle = has_codes ? 1 << (bits - 1) : 0;

  explicit FERRULE_DEVICE WeightChunk(const char* start) {
    const int lane = thread_index() % warp_size;
    FERRULE_UNROLL
    for (int i = 0; i < vectors; ++i)
      values[i] = load<4>(reinterpret_cast<const u32*>(start) + 4 * (i * warp_size + lane));
    const auto factors = [&](const auto* all) {
      return convert<f32>(load<2 * groups>(all + lane / 4 * 2 * groups));
    };
    if constexpr (has_codes) scales = factors(reinterpret_cast<const Scale*>(start + Form.scales_start()));
    if constexpr (Form.zero_bytes > 0)
      zeros = factors(reinterpret_cast<const Zero*>(start + Form.zeros_start()));
  }

  /// For `mma`. A step is 16 of the depth.
  FERRULE_DEVICE Vec<u32, 4> fragment(int step) const {
    return each_lane<4>([&](int i) { return narrow_pair(4 * step + i); });
  }

  FERRULE_DEVICE Vec<f32, 2> wide_pair(int pair) const {
    if constexpr (has_codes) {
      const u32 codes = shifted(pair) & (2 * middle - 1) * 0x10001;
      const auto centered = [&](u32 code) {
        return from_bits<f32>(0x4b000000 | code) - 0x1p23F - zero_of(pair);
      };
      return {centered(codes & 0xffff), centered(codes >> 16)};
    } else {
      return {from_bits<f32>(word(2 * pair)), from_bits<f32>(word(2 * pair + 1))};
    }
  }

  Vec<u32, 4> values[vectors];
  Vec<f32, 2 *groups> scales = splat<2 * groups>(1.0F), zeros = splat<2 * groups>(f32(middle));

 private:
  FERRULE_DEVICE u32 word(int number) const { return values[number / 4][number % 4]; }
  FERRULE_DEVICE f32 zero_of(int pair) const { return zeros[4 * pair / Form.group * 2 + pair % 2]; }
  /// With a pair's codes at the bottom of each half.
  FERRULE_DEVICE u32 shifted(int pair) const { return word(pair * bits / 16) >> pair * bits % 16; }

  FERRULE_DEVICE u32 narrow_pair(int pair) const {
    if constexpr (!has_codes) {
      return word(pair);
    } else if constexpr (Same<T, bf16> && bits == 8) {
      // Its mantissa is one bit short.
      return bit_cast<u32>(convert<T>(wide_pair(pair)));
    } else {
      // An f16 has room for a nibble four bits up, under the exponent of 64, which spares a shift.
      const bool is_raised = Same<T, f16> && bits == 4 && pair % 2 == 1;
      const f32 base = Same<T, bf16> ? 128 : is_raised ? 64 : 1024, zero = zero_of(pair);
      const u32 base_bits = (Same<T, bf16> ? 0x4300 : is_raised ? 0x5400 : 0x6400) * 0x10001;
      const u32 mask = (2 * middle - 1) * 0x10001 << 4 * is_raised;
      constexpr bool has_fraction = Form.zero_bytes > 1;
      const auto both = [](f32 x) { return convert<T>(splat<2>(x)); };
      const auto raised = bit_cast<Vec<T, 2>>(masked_or(shifted(pair - is_raised), mask, base_bits));
      const Vec<T, 2> centered = instruction::sub(raised, both(base + (has_fraction ? middle : zero)));
      return bit_cast<u32>(has_fraction ? instruction::sub(centered, both(zero - middle)) : centered);
    }
  }
};

template <Lanes Stores, class Params, class Result>
FERRULE_DEVICE void store_quad(const Params& p, Vec<Result, 4> results, int row, int column) {
  Result* to = static_cast<Result*>(p.out) + row * p.out_pitch + column;
  if constexpr (Stores == Lanes::Aligned) {
    store<4>(to, results);
  } else {
    FERRULE_UNROLL
    for (int j = 0; j < 4; ++j) store_where(column + j < p.columns, to + j, results[j]);
  }
}

}  // namespace ferrule::device

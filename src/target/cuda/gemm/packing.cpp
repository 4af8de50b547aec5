#include "target/cuda/gemm/packing.hpp"

#include "target/cuda/kernels/tensor_map.cuh"

#include <algorithm>
#include <cstring>

#include "base/divide_up.hpp"
#include "base/format.hpp"
#include "base/parallel.hpp"

namespace ferrule::cuda::gemm {
namespace {

constexpr int64_t row_bytes = device::row_bytes;

uint8_t for_tensor_cores(uint8_t bits) { return bits; }
uint16_t for_tensor_cores(uint16_t bits) { return bits; }

/// To the nearest TF32, since they would cut it short.
uint32_t for_tensor_cores(uint32_t bits) {
  constexpr uint32_t infinity = 0x7f800000;
  if ((bits & INT32_MAX) > infinity) return INT32_MAX;
  return (bits + 0xfff + (bits >> 13 & 1)) & ~uint32_t{0x1fff};
}

template <class Bits>
void pack(const Sizes& sizes, int64_t groups_in_block, int64_t chunks, const Bits* from, Bits* to) {
  constexpr int64_t lanes = device::result_lanes(sizeof(Bits)), piece = 16 / sizeof(Bits),
                    chunk = row_bytes / sizeof(Bits);
  const WeightLayout& layout = sizes.weights;
  const int64_t filters = sizes.columns / sizes.groups, columns = packed_columns(sizes);
  Ints channel_offsets(sizes.channels);
  for (int64_t k = 0, run = layout.channels_of_tap; k < sizes.channels; ++k)
    channel_offsets[k] = run == 0 ? k * layout.channel : k / run * layout.tap_x + k % run * layout.channel;
  for (int64_t k = 0, in_word = piece / 4; layout.follows_product && k < sizes.channels; ++k) {
    // Lane t has words 4 t to 4 t + 3 of each 16, and gives them as words t, 4 + t, 8 + t and 12 + t.
    const int64_t word = k / in_word % 16;
    channel_offsets[k] = (k + (word % 4 * 4 + word / 4 - word) * in_word) * layout.channel;
  }

  parallel_for(sizes.y.taps * sizes.x.taps * chunks, 1, [&](int64_t begin, int64_t end) {
    for (int64_t step = begin; step < end; ++step) {
      Bits* const block = to + step * columns * chunk;
      std::memset(block, 0, columns * row_bytes);
      const int64_t tap = step / chunks;
      const Bits* const of_tap =
          from + layout.offset + tap / sizes.x.taps * layout.tap_y + tap % sizes.x.taps * layout.tap_x;
      for (int64_t column = 0; column < sizes.columns; ++column) {
        // Lane t of a quad holds columns 2 t and 2 t + 1 of each eight, and is to have `lanes` neighbours.
        const int64_t within = column % (4 * lanes), lane = within % lanes;
        const int64_t row = column - within + lane / 2 * 8 + within / lanes * 2 + lane % 2;
        const int64_t first = step % chunks * chunk - column / filters % groups_in_block * sizes.channels;
        // The halves of a gated product take turns, a unit at a time.
        const int64_t unit = column / (4 * lanes);
        const int64_t own =
            unit % sizes.parts * (sizes.columns / 2) + unit / sizes.parts * 4 * lanes + within;
        const Bits* const source = of_tap + own * layout.column;
        for (int64_t i = std::max<int64_t>(-first, 0); i < std::min(chunk, sizes.channels - first); ++i)
          block[row * chunk + (i ^ row % 8 * piece)] = for_tensor_cores(source[channel_offsets[first + i]]);
      }
    }
  });
}

}  // namespace

int64_t packed_columns(const Sizes& sizes) {
  const int64_t unit = 4 * sizes.lanes();
  return (sizes.columns + unit - 1) / unit * unit;
}

Packing pack_weights(Sizes sizes, int64_t groups_in_block) {
  if (sizes.is_separable) sizes.x.taps = sizes.y.taps = 1;
  const int64_t chunks =
      (byte_size(sizes.dtype, groups_in_block * sizes.channels) + row_bytes - 1) / row_bytes;
  const WeightLayout& w = sizes.weights;
  return {.key = "wgmma " +
                 to_string(Ints{sizes.columns, sizes.y.taps, sizes.x.taps, sizes.channels, sizes.groups,
                                sizes.parts, groups_in_block, w.offset, w.column, w.tap_y, w.tap_x, w.channel,
                                w.channels_of_tap}) +
                 (w.follows_product ? " after another" : ""),
          .bytes = sizes.y.taps * sizes.x.taps * chunks * packed_columns(sizes) * row_bytes,
          .pack = [=](const Tensor& constant, void* packed) {
            if (sizes.dtype == DType::F32) {
              pack(sizes, groups_in_block, chunks, constant.data<uint32_t>(), static_cast<uint32_t*>(packed));
            } else if (byte_size(sizes.dtype) == 1) {
              pack(sizes, groups_in_block, chunks, constant.data<uint8_t>(), static_cast<uint8_t*>(packed));
            } else {
              pack(sizes, groups_in_block, chunks, constant.data<uint16_t>(), static_cast<uint16_t*>(packed));
            }
          }};
}

Packing pack_filters(const Sizes& sizes) {
  const int64_t width = byte_size(sizes.dtype), chunk = row_bytes / width, taps = sizes.y.taps * sizes.x.taps;
  const int64_t bytes = divide_up(sizes.groups, chunk) * taps * row_bytes;
  const WeightLayout w = sizes.weights;
  return {
      .key = "filters " +
             to_string(Ints{sizes.groups, sizes.y.taps, sizes.x.taps, w.offset, w.column, w.tap_y, w.tap_x}),
      .bytes = bytes,
      .pack = [=](const Tensor& constant, void* packed) {
        std::memset(packed, 0, bytes);
        for (int64_t i = 0; i < sizes.groups * taps; ++i) {
          const int64_t channel = i / taps, tap = i % taps;
          const int64_t from =
              w.offset + channel * w.column + tap / sizes.x.taps * w.tap_y + tap % sizes.x.taps * w.tap_x;
          const int64_t to = (channel / chunk * taps + tap) * chunk + channel % chunk;
          std::memcpy(static_cast<std::byte*>(packed) + to * width, constant.data() + from * width, width);
        }
      }};
}

}  // namespace ferrule::cuda::gemm

// What the kernels of depthwise convolutions share. A warp works on a chunk of 128 bytes of channels, and
// each lane on one word of it. Filters lie as [chunk][tap][128 bytes], with zeros past the last channel.
#pragma once

#include "fused.cuh"

namespace ferrule::device {

template <class T>
constexpr int word_lanes = 4 / sizeof(T);

/// A lane's channels, widened.
template <class T>
using Channels = Vec<f32, word_lanes<T>>;

template <class T>
FERRULE_DEVICE Channels<T> channels_at(const char* word) {
  return convert<f32>(bit_cast<Vec<T, word_lanes<T>>>(*reinterpret_cast<const u32*>(word)));
}

template <int N>
FERRULE_DEVICE Vec<f32, N> multiply_add(Vec<f32, N> a, Vec<f32, N> b, Vec<f32, N> sum) {
  return each_lane<N>([&](int i) { return a[i] * b[i] + sum[i]; });
}

}  // namespace ferrule::device

// A group norm of a channels-last image that reads it from memory once.
//
// A slab is a few whole groups, in whole vectors, of all an image's pixels. A cluster keeps one in shared
// memory, and passes over it there for the mean, for the variance and for the result. A thread keeps to one
// vector of channels, and reads only what it has copied.
#pragma once

#include "fused.cuh"
#include "group_norm_params.cuh"

namespace ferrule::device {

/// `Epilogue` is as in gemm.cuh.
template <class T, class Stored, GroupNormShape Shape, class Epilogue>
class GroupNorm {
  static constexpr int lanes = Shape.lanes, at_once = Shape.pixels_at_once();
  using Vector = Vec<f32, lanes>;

 public:
  explicit FERRULE_DEVICE GroupNorm(const GroupNormParams& params) : p(params) {}

  FERRULE_DEVICE void run() const {
    const Wave wave = {p.overlap};
    const int slab = block_index() / Shape.blocks, image = slab / Shape.slabs();
    const int channel = slab % Shape.slabs() * Shape.slab_channels() + channel_in_slab();
    const T* x = static_cast<const T*>(p.x) + image * p.image_pitch + channel;
    wave.start();
    wave.wait_for_inputs();
    for_own_pixels([&](int pixel, T* held) { copy_async_16(held, x + pixel * p.pixel_pitch, true); });
    commit_copies();
    const auto of_channels = Epilogue::by_column(p.operands, channel, Shape.channels);
    wait_copies<0>();

    const Vector mean = group_means(0, [](f32 value, int) { return value; });
    const Vector variance =
        group_means(1, [&](f32 value, int lane) { return (value - mean[lane]) * (value - mean[lane]); });
    const Vector scale = math::rsqrt(math::add(variance, splat<lanes>(p.epsilon)));
    for_own_pixels([&](int pixel, const T* held) {
      const int row = image * Shape.pixels + pixel;
      const Vector normal = math::mul(math::sub(convert<f32>(load<lanes>(held)), mean), scale);
      store(
          static_cast<Stored*>(p.out) + row * p.out_pitch + channel,
          Epilogue::apply(&normal, of_channels, Epilogue::by_row(p.operands, row, channel, Shape.channels)));
    });
    wave.finish();
  }

 private:
  static FERRULE_DEVICE int channel_in_slab() { return thread_index() % Shape.vectors * lanes; }

  template <class Visit>
  static FERRULE_DEVICE void for_own_pixels(Visit visit) {
    if (thread_index() >= at_once * Shape.vectors) return;
    T* held = reinterpret_cast<T*>(shared_memory() + Shape.pixels_start()) + thread_index() * lanes;
    for (int pixel = block_index() % Shape.blocks * at_once + thread_index() / Shape.vectors;
         pixel < Shape.pixels; pixel += at_once * Shape.blocks, held += Shape.threads * lanes)
      visit(pixel, held);
  }

  /// For each of the thread's channels, the mean of `term(value, lane)` over its group.
  template <class Term>
  static FERRULE_DEVICE Vector group_means(int round, Term term) {
    f32* const of_threads = reinterpret_cast<f32*>(shared_memory());
    f32* const means = of_threads + Shape.threads * lanes;
    f32* const of_block = means + (1 + round) * Shape.groups();

    Vector sum = {};
    for_own_pixels([&](int, const T* held) {
      const Vector values = convert<f32>(load<lanes>(held));
      sum = each_lane<lanes>([&](int lane) { return sum[lane] + term(values[lane], lane); });
    });
    store(of_threads + thread_index() * lanes, sum);
    sync_threads();

    using Warp = Team<Shape.threads, warp_size, 1>;
    for (int group = Warp::number(); group < Shape.groups(); group += Warp::per_block) {
      const f32* of_group = of_threads + group * Shape.members;
      f32 part = 0;
      for (u32 i = Warp::member(); i < at_once * Shape.members; i += warp_size)
        part += of_group[i / Shape.members * Shape.slab_channels() + i % Shape.members];
      part = Warp::all_reduce(part, [](f32 a, f32 b) { return a + b; });
      if (Warp::member() == 0) of_block[group] = part;
    }
    Shape.blocks > 1 ? meet_cluster() : sync_threads();

    if (const int group = thread_index(); group < Shape.groups()) {
      f32 total = 0;
      FERRULE_UNROLL
      for (int rank = 0; rank < Shape.blocks; ++rank)
        total += Shape.blocks > 1 ? *in_other_block(of_block + group, rank) : of_block[group];
      means[group] = total / (f32(Shape.pixels) * Shape.members);
    }
    // No block may end while another has yet to read it.
    Shape.blocks > 1 && round == 1 ? meet_cluster() : sync_threads();
    return each_lane<lanes>([&](int lane) { return means[(channel_in_slab() + lane) / Shape.members]; });
  }

  const GroupNormParams& p;
};

}  // namespace ferrule::device

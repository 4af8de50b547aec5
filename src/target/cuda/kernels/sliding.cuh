// Depthwise convolutions of large images, at little more than one instruction for each multiply-add.
//
// A warp slides down a narrow strip of one chunk of channels. Its filters stay in registers, and so do the
// sums of all the lines of results that a line of x reaches: each pixel is read and widened once. Lines
// arrive through a ring of the warp's own, with zeros for the padding, so warps never wait for each other.
#pragma once

#include "filters.cuh"
#include "sliding_params.cuh"
#include "tensor_core.cuh"

namespace ferrule::device {

/// `Epilogue` is as in gemm.cuh, for a lane's channels.
template <class T, class Stored, SlidingShape Shape, class Epilogue>
class Sliding {
  static constexpr int open_lines = Shape.open_lines(), pixels = Shape.pixels();
  /// A copy takes four pixels, in pieces of 16 bytes.
  static constexpr int copies = (pixels + 3) / 4;

  using Filters = Channels<T>[Shape.taps_y][Shape.taps_x];
  using Sums = Channels<T>[open_lines][Shape.width];

 public:
  explicit FERRULE_DEVICE Sliding(const SlidingParams& params) : p(params) {
    const int item = min(block_index() * Shape.warps + warp(), u32(p.items - 1));
    const int strip = item / p.chunks, band = strip / p.strips;
    chunk = item % p.chunks, image = band / p.bands;
    left = strip % p.strips * Shape.width, top = band % p.bands * p.band_lines;
    const bool is_spare = block_index() * Shape.warps + warp() >= p.items;
    turns = is_spare ? 0 : min(p.band_lines, p.down.results - top) + open_lines - 1;
  }

  FERRULE_DEVICE void run() const {
    const Wave wave = {p.overlap};
    wave.start();
    Filters filters;
    FERRULE_UNROLL
    for (int tap = 0; tap < Shape.taps_y * Shape.taps_x; ++tap) {
      filters[tap / Shape.taps_x][tap % Shape.taps_x] =
          channels_at<T>(p.filters + (chunk * Shape.taps_y * Shape.taps_x + tap) * row_bytes + 4 * lane());
    }
    wave.wait_for_inputs();
    for (int turn = 0; turn < Shape.stages - 1; ++turn) copy_lines(turn);
    const auto of_channels = Epilogue::by_column(p.operands, channel(), p.channels);

    Sums sums = {};
    FERRULE_ROLL
    for (int turn = 0; turn < turns; ++turn) {
      wait_copies<Shape.stages - 2>();
      sync_warp();
      copy_lines(turn + Shape.stages - 1);
      add_lines(sums, filters, stage(turn) + 4 * lane());
      if (turn >= open_lines - 1) finish(sums[0], top + turn - open_lines + 1, of_channels);
    }
    wave.finish();
  }

 private:
  static FERRULE_DEVICE int lane() { return thread_index() % warp_size; }
  static FERRULE_DEVICE int warp() { return thread_index() / warp_size; }
  FERRULE_DEVICE int channel() const { return (chunk * warp_size + lane()) * word_lanes<T>; }
  static FERRULE_DEVICE char* stage(int turn) {
    return shared_memory() + (warp() * Shape.stages + u32(turn) % Shape.stages) * Shape.stage_bytes();
  }

  FERRULE_DEVICE void copy_lines(int turn) const {
    const int byte = chunk * row_bytes + lane() % 8 * 16,
              x = left * Shape.stride_x - p.across.pad + lane() / 8;
    const char* corner = p.x + image * p.image_pitch + x * p.across.pitch + byte;
    FERRULE_UNROLL
    for (int line = 0; line < Shape.stride_y; ++line) {
      const int y = (top + turn) * Shape.stride_y + line - p.down.pad;
      const bool has_line = u32(y) < p.down.size && byte < p.channels * sizeof(T);
      FERRULE_UNROLL
      for (int i = 0; i < copies; ++i) {
        if (turn >= turns || 4 * i + lane() / 8 >= pixels) continue;
        copy_async_16(stage(turn) + (line * pixels + 4 * i) * row_bytes + 16 * lane(),
                      corner + y * p.down.pitch + 4 * i * p.across.pitch,
                      has_line && u32(x + 4 * i) < p.across.size);
      }
    }
    commit_copies();
  }

  /// The oldest line of sums is the first. A sum's first term of the turn also moves it up a line.
  static FERRULE_DEVICE void add_lines(Sums& sums, const Filters& filters, const char* words) {
    FERRULE_UNROLL
    for (int at = 0; at < Shape.stride_y * pixels; ++at) {
      const int line = at / pixels, place = at % pixels;
      const Channels<T> pixel = channels_at<T>(words + at * row_bytes);
      FERRULE_UNROLL
      for (int open = 0; open < open_lines; ++open) {
        const int y = (open_lines - 1 - open) * Shape.stride_y + line;
        FERRULE_UNROLL
        for (int result = 0; result < Shape.width; ++result) {
          const int x = place - result * Shape.stride_x;
          if (y >= Shape.taps_y || x < 0 || x >= Shape.taps_x) continue;
          const int from = open + (line == 0 && x == 0);
          sums[open][result] =
              multiply_add(pixel, filters[y][x], from < open_lines ? sums[from][result] : Channels<T>());
        }
      }
    }
  }

  FERRULE_DEVICE void finish(const Channels<T> (&sums)[Shape.width], int y,
                             const typename Epilogue::ByColumn& of_channels) const {
    const int row = (image * p.down.results + y) * p.across.results + left;
    const int count = channel() < p.channels ? p.across.results - left : 0;
    const auto of_rows = each_lane<Shape.width>([&](int i) {
      return Epilogue::by_row(p.operands, i < count ? row + i : row, channel(), p.channels);
    });
    Stored* to = static_cast<Stored*>(p.out) + row * p.out_pitch + channel();
    FERRULE_UNROLL
    for (int i = 0; i < Shape.width; ++i, to += p.out_pitch)
      store_where(i < count, to, Epilogue::apply(&sums[i], of_channels, of_rows[i]));
  }

  const SlidingParams& p;
  int chunk, image, left, top, turns;
};

}  // namespace ferrule::device

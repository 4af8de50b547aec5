// Depthwise sums along a line of pixels. Taps that fall in the padding are left out, so no padded copy is
// needed. Both kernels add a result's taps in the same order.

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

constexpr int64_t strip_width = panel_vectors * lanes;

/// For any window, and the strip of channels from `channel` on.
template <int pixels, int vectors>
HWY_INLINE void sum_pixels(const LineSums& p, const Stretch& stretch, int64_t first, int64_t channel,
                           const Finish& finish) {
  const Strip<vectors> strip(std::min(p.channels - channel, strip_width));
  Floats sums[pixels][vectors];
  FERRULE_EACH(i, pixels) FERRULE_EACH(v, vectors) sums[i][v] = all(0);
  for (int64_t line = 0; line < p.lines; ++line) {
    const float* x = p.x + (p.origin + line * p.line_stride + first * p.pixel_stride +
                            stretch.first_tap * p.tap_stride + channel);
    const float* weights =
        p.weights + channel * p.all_taps + (line * p.taps + stretch.first_tap) * strip_width;
    for (int64_t tap = 0; tap < stretch.taps; ++tap, x += p.tap_stride, weights += strip_width) {
      FERRULE_EACH(v, vectors) {
        const Floats weight = hn::LoadU(floats, weights + v * lanes);
        FERRULE_EACH(i, pixels)
        sums[i][v] = MulAdd(strip.load(x + i * p.pixel_stride, v), weight, sums[i][v]);
      }
    }
  }
  strip.finish(sums, finish, first - p.first, channel);
}

template <int vectors>
void sum_strip(const LineSums& p, int64_t channel, const Finish& finish) {
  for (const Stretch& stretch : p.stretches) {
    int64_t at = std::max(stretch.first, p.first);
    const int64_t end = std::min(stretch.end, p.end);
    for (; at + 4 <= end; at += 4) sum_pixels<4, vectors>(p, stretch, at, channel, finish);
    for (; at + 2 <= end; at += 2) sum_pixels<2, vectors>(p, stretch, at, channel, finish);
    if (at < end) sum_pixels<1, vectors>(p, stretch, at, channel, finish);
  }
}

/// For the usual windows, and whole strips up to channel `end`. Each input is loaded once for all its
/// results.
template <int taps, int stride, int pixels>
void slide(const LineSums& p, int64_t first, int64_t end, const Finish& finish) {
  constexpr int span = (pixels - 1) * stride + taps;
  const int64_t least = p.image.offset - first * stride, most = least + p.image.length;
  const int64_t lines = p.lines, line_stride = p.line_stride, tap_stride = p.tap_stride;
  for (int64_t channel = 0; channel < end; channel += strip_width) {
    Floats sums[pixels][panel_vectors];
    FERRULE_EACH(i, pixels) FERRULE_EACH(v, panel_vectors) sums[i][v] = all(0);
    const float* weights = p.weights + channel * p.all_taps;
    int64_t start = p.origin + first * p.pixel_stride + channel;
    for (int64_t line = 0; line < lines; ++line, start += line_stride, weights += taps * strip_width) {
      FERRULE_EACH(v, panel_vectors) {
        int64_t at = start + v * lanes;
        HWY_UNROLL(16)
        for (int input = 0; input < span; ++input, at += tap_stride) {
          if ((input < taps / 2 && input < least) || (input >= span - taps / 2 && input >= most)) continue;
          const Floats x = hn::LoadU(floats, p.x + at);
          FERRULE_EACH(i, pixels) {
            if (const int tap = input - i * stride; tap >= 0 && tap < taps)
              sums[i][v] = MulAdd(x, hn::LoadU(floats, weights + tap * strip_width + v * lanes), sums[i][v]);
          }
        }
      }
    }
    Strip<panel_vectors>(strip_width).finish(sums, finish, first - p.first, channel);
  }
}

constexpr int least_slid = 3, most_slid = 5;

template <int taps, int stride>
void slide_line(const LineSums& p, int64_t end, const Finish& finish) {
  static constexpr std::array kernels = {slide<taps, stride, 3>, slide<taps, stride, 4>,
                                         slide<taps, stride, 5>};
  for (int64_t at = p.first, pixels = 0; at < p.end; at += pixels) {
    pixels = next_rows(p.end - at, most_slid);
    kernels[pixels - least_slid](p, at, end, finish);
  }
}

void sum_line(const LineSums& p, const Finish& finish) {
  static constexpr std::array sliding = {slide_line<3, 1>, slide_line<3, 2>, slide_line<5, 1>,
                                         slide_line<5, 2>, slide_line<7, 1>, slide_line<7, 2>};
  static constexpr std::array general = {sum_strip<1>, sum_strip<2>, sum_strip<std::min(3, panel_vectors)>,
                                         sum_strip<panel_vectors>};
  int64_t channel = 0;
  if (p.slides && p.end - p.first >= least_slid) {
    channel = p.channels / strip_width * strip_width;
    sliding[p.taps - 3 + (p.pixel_stride == p.tap_stride ? 0 : 1)](p, channel, finish);
  }
  for (; channel < p.channels; channel += strip_width)
    general[(std::min(p.channels - channel, strip_width) - 1) / lanes](p, channel, finish);
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

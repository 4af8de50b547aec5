// Depthwise sums along a line of pixels. Taps that fall in the padding are left out, so no padded copy is
// needed.

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

template <int pixels, int vectors>
HWY_INLINE void sum_pixels(const LineSums& p, const Stretch& stretch, int64_t first, const Finish& finish) {
  constexpr int64_t width = panel_vectors * lanes;
  const Strip<vectors> strip(p.channels);
  Floats sums[pixels][vectors];
  FERRULE_EACH(i, pixels) FERRULE_EACH(v, vectors) sums[i][v] = all(0);
  for (int64_t line = 0; line < p.lines; ++line) {
    const float* x =
        p.x + (p.origin + line * p.line_stride + first * p.pixel_stride + stretch.first_tap * p.tap_stride);
    const float* weights = p.weights + (line * p.taps + stretch.first_tap) * width;
    for (int64_t tap = 0; tap < stretch.taps; ++tap, x += p.tap_stride, weights += width) {
      FERRULE_EACH(v, vectors) {
        const Floats weight = hn::LoadU(floats, weights + v * lanes);
        FERRULE_EACH(i, pixels)
        sums[i][v] = MulAdd(strip.load(x + i * p.pixel_stride, v), weight, sums[i][v]);
      }
    }
  }
  strip.finish(sums, finish, first - p.first);
}

template <int vectors>
void sum_strip(const LineSums& p, const Finish& finish) {
  for (const Stretch& stretch : p.stretches) {
    int64_t at = std::max(stretch.first, p.first);
    const int64_t end = std::min(stretch.end, p.end);
    for (; at + 4 <= end; at += 4) sum_pixels<4, vectors>(p, stretch, at, finish);
    for (; at + 2 <= end; at += 2) sum_pixels<2, vectors>(p, stretch, at, finish);
    if (at < end) sum_pixels<1, vectors>(p, stretch, at, finish);
  }
}

void sum_line(const LineSums& line, const Finish& finish) {
  static constexpr std::array kernels = {sum_strip<1>, sum_strip<2>, sum_strip<std::min(3, panel_vectors)>,
                                         sum_strip<panel_vectors>};
  kernels[(line.channels - 1) / lanes](line, finish);
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

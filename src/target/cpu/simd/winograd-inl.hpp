// The input and output transforms of gemm/winograd.cpp: each is one pass down the columns of a tile and one
// along its rows, with channels in the lanes.

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

/// Six samples to their values at the points 0, a, -a, b, -b and infinity.
HWY_INLINE void to_points(const Floats* d, Floats* t, int64_t stride) {
  constexpr float a = winograd_a, b = winograd_b;
  const Floats product = all(a * a * b * b), sum = all(-a * a - b * b);
  const Floats even_a = MulAdd(all(-b * b), d[2], d[4]), odd_a = MulAdd(all(-b * b), d[1], d[3]);
  const Floats even_b = MulAdd(all(-a * a), d[2], d[4]), odd_b = MulAdd(all(-a * a), d[1], d[3]);
  t[0] = MulAdd(product, d[0], MulAdd(sum, d[2], d[4]));
  t[stride] = MulAdd(all(a), odd_a, even_a), t[2 * stride] = MulAdd(all(-a), odd_a, even_a);
  t[3 * stride] = MulAdd(all(b), odd_b, even_b), t[4 * stride] = MulAdd(all(-b), odd_b, even_b);
  t[5 * stride] = MulAdd(product, d[1], MulAdd(sum, d[3], d[5]));
}

/// The products at the six points to four outputs.
HWY_INLINE void from_points(const Floats* m, Floats* y, int64_t stride) {
  constexpr float a = winograd_a, b = winograd_b;
  const Floats even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
  y[0] = m[0] + even_a + even_b;
  y[stride] = MulAdd(all(a), odd_a, all(b) * odd_b);
  y[2 * stride] = MulAdd(all(a * a), even_a, all(b * b) * even_b);
  y[3 * stride] = MulAdd(all(a * a * a), odd_a, MulAdd(all(b * b * b), odd_b, m[5]));
}

void winograd_input(const float* const* pixels, int64_t channels, float* points) {
  for (int64_t c = 0; c < channels; c += lanes) {
    Floats half[36], line[6], done[6];
    for (int x = 0; x < 6; ++x) {
      FERRULE_EACH(y, 6) line[y] = hn::LoadU(floats, pixels[6 * y + x] + c);
      to_points(line, half + x, 6);
    }
    for (int y = 0; y < 6; ++y) {
      to_points(half + 6 * y, done, 1);
      FERRULE_EACH(x, 6) hn::StoreU(done[x], floats, points + (6 * y + x) * channels + c);
    }
  }
}

void winograd_output(const float* points, int64_t channels, float* pixels, int64_t line_stride) {
  for (int64_t c = 0; c < channels; c += lanes) {
    Floats half[24], line[6], done[4];
    for (int x = 0; x < 6; ++x) {
      FERRULE_EACH(y, 6) line[y] = hn::LoadU(floats, points + (6 * y + x) * channels + c);
      from_points(line, half + x, 6);
    }
    for (int y = 0; y < 4; ++y) {
      from_points(half + 6 * y, done, 1);
      FERRULE_EACH(x, 4) hn::StoreU(done[x], floats, pixels + y * line_stride + x * channels + c);
    }
  }
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

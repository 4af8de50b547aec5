// One pass of Stockham's FFT, of any radix. A thread computes one element, as a polynomial in its root of
// unity by Horner's rule.
#pragma once

#include "math.cuh"

namespace ferrule::device {

struct FftPassParams {
  const f64* in;
  f64* out;
  /// Rows of `length` complex numbers, `size` in all, hold transforms of length `done`.
  i64 size, length, done, radix;
};

template <int Threads>
FERRULE_DEVICE void fft_pass(const FftPassParams& p) {
  allow_next_kernel();
  wait_for_previous_kernel();
  const i64 at = i64(block_index()) * Threads + thread_index();
  if (at >= p.size) return;
  const i64 within = at % p.length, span = p.done * p.radix, stride = p.length / p.radix;
  const f64* terms = p.in + 2 * (at - within + within / span * p.done + within % p.done);
  const f64 angle = -6.283185307179586 * f64(within % span) / f64(span);
  const f64 cosine = math::cos(angle), sine = math::sin(angle);
  f64 real = 0, imaginary = 0;
  for (i64 term = p.radix - 1; term >= 0; --term) {
    const f64 turned = real * cosine - imaginary * sine;
    imaginary = real * sine + imaginary * cosine + terms[2 * term * stride + 1];
    real = turned + terms[2 * term * stride];
  }
  p.out[2 * at] = real;
  p.out[2 * at + 1] = imaginary;
}

}  // namespace ferrule::device

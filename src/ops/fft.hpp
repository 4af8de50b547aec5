#pragma once

#include "ops/ops.hpp"

namespace ferrule {

struct Operands;

/// The forward Fourier transform of each row of f64[..., n, 2], whose last axis holds the real and imaginary
/// parts. A row costs n times the sum of the prime factors of n.
struct Fft {
  static const OpKind kind;
  void fields(Fields&) {}
};

Type infer(const Fft& op, const Types& inputs);
void run_loops(const Fft& op, const Operands& at);

/// The radix of each of Stockham's passes. Their product is `length`, and there is at least one.
Ints fft_radices(int64_t length);

}  // namespace ferrule

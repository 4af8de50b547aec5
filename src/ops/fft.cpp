#include "ops/fft.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/parallel.hpp"
#include "ops/loops/loops.hpp"

namespace ferrule {
namespace {

/// Not std::complex, whose product calls a library function to handle infinities.
struct Complex {
  double real, imaginary;
};

using Row = std::vector<Complex>;

Row roots_of_unity(int64_t count) {
  Row roots;
  for (int64_t i = 0; i < count; ++i) {
    const double angle = -2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(count);
    roots.push_back({std::cos(angle), std::sin(angle)});
  }
  return roots;
}

/// Joins the transforms of length `done` in `from`, `radix` at a time.
void join_transforms(const Row& from, Row& to, const Row& roots, int64_t done, int64_t radix) {
  const int64_t length = std::ssize(from), stride = length / radix, groups = stride / done;
  auto result = to.begin();
  for (int64_t group = 0; group < groups; ++group) {
    for (int64_t frequency = 0, within = 0; frequency < done * radix; ++frequency) {
      Complex sum = from[group * done + within];
      for (int64_t term = 1, turn = 0; term < radix; ++term) {
        turn += frequency * groups;
        if (turn >= length) turn -= length;
        const Complex x = from[group * done + within + term * stride], root = roots[turn];
        sum.real += x.real * root.real - x.imaginary * root.imaginary;
        sum.imaginary += x.real * root.imaginary + x.imaginary * root.real;
      }
      *result++ = sum;
      if (++within == done) within = 0;
    }
  }
}

}  // namespace

Type infer(const Fft& /*op*/, const Types& inputs) {
  const Type& x = inputs[0];
  if (x.dtype != DType::F64 || x.rank() < 2 || x.shape.back() != 2) {
    fail("the operand must be f64[..., n, 2], but is {}", to_string(x));
  }
  return x;
}

void run_loops(const Fft& /*op*/, const Operands& at) {
  const int64_t length = at.output.shape().end()[-2];
  const Row roots = roots_of_unity(length);
  const Ints radices = fft_radices(length);
  const auto transform_rows = [&](int64_t begin, int64_t end) {
    Row row(length), joined(length);
    for (int64_t first = begin * length; first < end * length; first += length) {
      std::copy_n(at.inputs[0].data<Complex>() + first, length, row.begin());
      int64_t done = 1;
      for (const int64_t radix : radices) {
        join_transforms(row, joined, roots, done, radix);
        row.swap(joined);
        done *= radix;
      }
      std::ranges::copy(row, at.output.data<Complex>() + first);
    }
  };
  parallel_for(at.output.size() / 2 / length, elements_per_thread / 16 / length + 1, transform_rows);
}

Ints fft_radices(int64_t length) {
  Ints radices;
  // One pass of 4 has as many terms as two of 2.
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int64_t factor = 2; factor * factor <= length; ++factor) {
    for (; length % factor == 0; length /= factor) radices.push_back(factor);
  }
  if (length > 1 || radices.empty()) radices.push_back(length);
  return radices;
}

}  // namespace ferrule

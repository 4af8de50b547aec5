// Both contractions compute a few neighbouring results at a time. Each is still one sum in plain order, but
// the sums are independent, so the compiler keeps them in vector registers.
#include <array>

#include "base/parallel.hpp"
#include "ops/loops/loops.hpp"
#include "ops/loops/window_taps.hpp"

namespace ferrule {
namespace {

constexpr int64_t strip_width = 16;

/// Neighbouring columns of a matrix row, or neighbouring filters' weights for one tap and channel.
template <class T>
using Strip = std::array<T, strip_width>;

int64_t strips_in(int64_t columns) { return (columns + strip_width - 1) / strip_width; }

template <class T>
std::vector<T> read_all(const Tensor& tensor) {
  std::vector<T> values(tensor.size());
  tensor.read(0, std::span(values));
  return values;
}

/// Integers wrap, so they are summed unsigned.
template <class T>
Strip<T> add_products(Strip<T> sums, const T* left, const Strip<T>* right, int64_t depth) {
  using Sum = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  for (int64_t k = 0; k < depth; ++k) {
    const Sum factor = left[k];
#pragma GCC unroll 16
    for (int64_t j = 0; j < strip_width; ++j) sums[j] = static_cast<T>(sums[j] + factor * right[k][j]);
  }
  return sums;
}

template <class T>
void multiply(const Tensor& a, const Tensor& b, const Tensor& output) {
  const int64_t rows = a.shape()[a.rank() - 2], depth = a.shape().back(), columns = b.shape().back();
  const int64_t batches = output.size() / (rows * columns), strips = strips_in(columns);
  const std::vector<T> left = read_all<T>(a);
  parallel_for(batches * strips, elements_per_thread / (rows * depth + 1) + 1,
               [&](int64_t begin, int64_t end) {
                 std::vector<Strip<T>> right(depth);
                 for (int64_t job = begin; job < end; ++job) {
                   const int64_t batch = job / strips, column = job % strips * strip_width;
                   const size_t width = std::min(strip_width, columns - column);
                   for (int64_t k = 0; k < depth; ++k) {
                     b.read((batch * depth + k) * columns + column, std::span(right[k].data(), width));
                   }
                   for (int64_t row = batch * rows; row < (batch + 1) * rows; ++row) {
                     const Strip<T> sums = add_products({}, left.data() + row * depth, right.data(), depth);
                     output.write(row * columns + column, std::span(sums.data(), width));
                   }
                 }
               });
}

/// The weights of `count` filters from `first` on, side by side.
template <class T>
std::vector<Strip<T>> interleaved_filters(const Tensor& w, int64_t first, int64_t count) {
  const int64_t size = size_of_axes(w, 1, w.rank());
  std::vector<Strip<T>> strips(size);
  std::vector<T> filter(size);
  for (int64_t j = 0; j < count; ++j) {
    w.read((first + j) * size, std::span(filter));
    for (int64_t k = 0; k < size; ++k) strips[k][j] = filter[k];
  }
  return strips;
}

template <class T>
void convolve(const Conv& op, const Operands& at) {
  const Tensor& w = at.inputs[1];
  const int64_t depth = w.shape().back(), channels = depth * op.groups, filters = w.shape()[0];
  const int64_t group_filters = filters / op.groups, strips = strips_in(group_filters);
  const int64_t pixels = at.output.size() / filters;
  const std::vector<T> x = read_all<T>(at.inputs[0]);
  const int64_t job_cost = pixels * size_of_axes(w, 1, w.rank());
  parallel_for(op.groups * strips, elements_per_thread / (job_cost + 1) + 1, [&](int64_t begin, int64_t end) {
    WindowTaps taps(op.window, {w.shape().begin() + 1, w.shape().end() - 1}, at);
    for (int64_t job = begin; job < end; ++job) {
      const int64_t group = job / strips, filter = group * group_filters + job % strips * strip_width;
      const int64_t width = std::min(strip_width, (group + 1) * group_filters - filter);
      const std::vector<Strip<T>> weights = interleaved_filters<T>(w, filter, width);
      for (int64_t pixel = 0; pixel < pixels; ++pixel) {
        Strip<T> sums = {};
        const Strip<T>* tap_weights = weights.data();
        for (int64_t tap : taps.under(pixel)) {
          if (tap != WindowTaps::padding) {
            sums = add_products(sums, x.data() + tap * channels + group * depth, tap_weights, depth);
          }
          tap_weights += depth;
        }
        at.output.write(pixel * filters + filter, std::span<const T>(sums.data(), width));
      }
    }
  });
}

}  // namespace

void run_loops(const MatMul& /*op*/, const Operands& at) {
  (is_float(at.output.dtype()) ? multiply<double> : multiply<int64_t>)(at.inputs[0], at.inputs[1], at.output);
}

void run_loops(const Conv& op, const Operands& at) {
  (is_float(at.output.dtype()) ? convolve<double> : convolve<int64_t>)(op, at);
}

}  // namespace ferrule

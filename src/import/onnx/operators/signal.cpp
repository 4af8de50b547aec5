// Fourier transforms, windows and the mel scale, all computed in f64. A last axis of 2 is a complex number.
#include <numbers>

#include "import/onnx/operators/common.hpp"
#include "import/onnx/tensor_reader.hpp"
#include "ops/fft.hpp"
#include "sym/undecided.hpp"

namespace ferrule::onnx {
namespace {

Value as_complex(Builder& b, Value x) {
  const int64_t parts = fixed_size(x.dim(-1), "the signal's last axis");
  if (!is_float(x.dtype()) || (parts != 1 && parts != 2))
    fail("the signal is {} but must be floats with a last axis of 1 or 2", to_string(x.type()));
  return pad_axis(b, b.cast(x, DType::F64), x.rank() - 1, 0, 2 - parts, 0);
}

Value conjugate(Builder& b, Value z) {
  return b.mul(z, b.constant(Tensor::from_reals(DType::F64, {2}, {1, -1})));
}

Dim half_spectrum(Dim length) { return floor_div(length, 2) + 1; }

Dim positive_size(Builder& b, std::string_view what, Dim size) {
  b.graph().assume(size - 1, format("{} ({}) must be positive", what, to_string(size)));
  return size;
}

/// The whole spectrum of a real signal, from its first half along the last axis but one.
Value mirrored(Builder& b, Value half, Dim length) {
  const Value bin = positions(b, length), opposite = b.sub(b.dim_value(length), bin);
  const Value z = b.gather(half, half.rank() - 2, {b.apply(Fn::Min, bin, opposite)});
  return b.where(aligned_to(b, b.apply(Fn::Less, opposite, bin), 0, 2), conjugate(b, z), z);
}

Results dft(Builder& b, const Call& call) {
  const Value x = call.input(0, 2);
  const int last = x.rank() - 2;
  const Ints axes =
      call.has_input(2) ? call.known_integers(2) : Ints{call.integer("axis", call.opset < 20 ? 1 : -2)};
  expect_count("the axis", axes.size(), 1);
  const int64_t axis = checked_axis(axes[0], x.rank());
  if (axis > last) fail("the last axis holds the parts of a complex number, and cannot be transformed");
  Ints swap = identity_permutation(x.rank());
  std::swap(swap[axis], swap[last]);

  const bool inverse = call.flag("inverse"), onesided = call.flag("onesided"), to_real = inverse && onesided;
  const Dim given = x.dim(axis), implied = to_real ? 2 * (given - 1) : given;
  const Dim length = positive_size(b, "the length", call.has_input(1) ? call.known_dim(1) : implied);
  const Dim used = to_real ? half_spectrum(length) : length;
  Value z = pad_axis(b, b.transpose(as_complex(b, x), swap), last, 0, used - given, 0);
  if (to_real) z = mirrored(b, z, length);
  z = b.make(Fft{}, {inverse ? conjugate(b, z) : z});
  if (inverse) z = b.div(conjugate(b, z), size_value(b, length));
  if (onesided) z = inverse ? b.slice(z, last + 1, 0, 1) : b.slice(z, last, 0, half_spectrum(length));
  return b.cast(b.transpose(z, swap), x.dtype());
}

Results stft(Builder& b, const Call& call) {
  // PyTorch exports a real signal without its last axis.
  const Value x = aligned_to(b, call.input(0, 2, 3), 0, 3);
  const Dim step = positive_size(b, "the step", call.known_dim(1));
  const Dim implied = call.has_input(2) ? call.input(2, 1, 1).dim(0) : x.dim(1);
  const Dim length = positive_size(b, "the frame's length", call.has_input(3) ? call.known_dim(3) : implied);
  const Dims frames = {floor_div(x.dim(1) - length, step) + 1, length};
  expect_sizes(b, "the number and length of the frames", frames);
  const Value samples = b.add(b.mul(b.iota(frames, 0), b.dim_value(step)), b.iota(frames, 1));
  Value z = b.gather(as_complex(b, x), 1, {samples});
  if (call.has_input(2)) z = b.mul(z, b.reshape(b.cast(call.input(2), DType::F64), {length, 1}));
  z = b.make(Fft{}, {z});
  return b.cast(call.flag("onesided", true) ? b.slice(z, 2, 0, half_spectrum(length)) : z, x.dtype());
}

Value real_positions(Builder& b, Dim size) {
  expect_sizes(b, "the size", {size});
  return b.cast(positions(b, size), DType::F64);
}

Value in_output_type(Builder& b, const Call& call, Value y) {
  return b.cast(y, element_type(call.integer("output_datatype", 1)));
}

/// `a0 - a1 cos(t) + a2 cos(2 t)` over one period.
Value cosine_window(Builder& b, const Call& call, double a0, double a1, double a2 = 0) {
  const Dim size = call.known_dim(0), period = call.flag("periodic", true) ? size : size - 1;
  const Value t = b.div(b.mul(real_positions(b, size), 2 * std::numbers::pi), size_value(b, period));
  Value y = b.sub(a0, b.mul(b.apply(Fn::Cos, t), a1));
  if (a2 != 0) y = b.add(y, b.mul(b.apply(Fn::Cos, b.mul(t, 2.0)), a2));
  return in_output_type(b, call, y);
}

Results hann(Builder& b, const Call& call) { return cosine_window(b, call, 0.5, 0.5); }

Results blackman(Builder& b, const Call& call) { return cosine_window(b, call, 0.42, 0.5, 0.08); }

Results hamming(Builder& b, const Call& call) {
  if (call.opset < 29) return cosine_window(b, call, 25.0 / 46, 21.0 / 46);
  return cosine_window(b, call, call.real("alpha", 0.54F), call.real("beta", 0.46F));
}

/// Triangles whose corners are whole bins, evenly spaced in mels. The mel scale's factor cancels.
Results mel_weights(Builder& b, const Call& call) {
  const Dim bands = call.known_dim(0), length = call.known_dim(1);
  const auto number = [&](size_t i) { return b.cast(call.scalar_input(b, i), DType::F64); };
  const auto mels = [&](size_t i) { return b.apply(Fn::Log1p, b.div(number(i), 700.0)); };
  const Value lowest = mels(3), spacing = b.div(b.sub(mels(4), lowest), size_value(b, bands + 2));
  const Value hertz =
      b.mul(b.apply(Fn::Expm1, b.add(b.mul(real_positions(b, bands + 2), spacing), lowest)), 700.0);
  const Value corners = b.apply(Fn::Floor, b.div(b.mul(hertz, size_value(b, length + 1)), number(2)));
  const Value bin = aligned_to(b, real_positions(b, half_spectrum(length)), 0, 2);
  const Value peak = b.slice(corners, 0, 1, bands);
  const Value left = b.slice(corners, 0, 0, bands), right = b.slice(corners, 0, 2, bands);
  const Value foot = b.where(b.apply(Fn::Less, bin, peak), left, right);
  const Value slope = b.div(b.apply(Fn::Abs, b.sub(bin, peak)), b.apply(Fn::Abs, b.sub(foot, peak)));
  const Value weight = b.apply(Fn::Relu, b.sub(1.0, slope));
  return in_output_type(b, call, b.where(b.apply(Fn::Equal, bin, peak), b.scalar(DType::F64, 1), weight));
}

}  // namespace

Importers signal_importers() {
  return {
      {"BlackmanWindow", blackman},     {"DFT", dft},   {"HammingWindow", hamming}, {"HannWindow", hann},
      {"MelWeightMatrix", mel_weights}, {"STFT", stft},
  };
}

}  // namespace ferrule::onnx

// DequantizePacked: the block formats of GGUF files, as arithmetic on their bytes.
#include <algorithm>
#include <cmath>

#include "import/onnx/operators/common.hpp"
#include "import/onnx/tensor_reader.hpp"

namespace ferrule::onnx {
namespace {

/// The fields of all blocks at once. Each value has a row for each block.
class Blocks {
 public:
  Blocks(Builder& builder, Value rows) : b(builder), rows_(rows) {}

  Value bytes(int64_t offset, int64_t count) const { return b.slice(rows_, 1, offset, count); }
  Value signed_bytes(int64_t offset, int64_t count) const { return b.cast(bytes(offset, count), DType::I8); }

  /// A little-endian f16 or f32, as f32.
  Value real(int64_t offset, DType dtype = DType::F16) const {
    const DType word = dtype == DType::F16 ? DType::U16 : DType::U32;
    Value bits = b.cast(bytes(offset, 1), word);
    for (int i = 1; i < byte_size(dtype); ++i) bits = join(bits, b.cast(bytes(offset + i, 1), word), 8 * i);
    return b.cast(b.make(Bitcast{dtype}, {bits}), DType::F32);
  }

  /// Codes of `width` bits. Each run of `run` bytes gives the lowest code of every byte, then the next.
  Value codes(int64_t offset, int64_t count, int width, int64_t run) const {
    Ints shifts;
    for (int shift = 0; shift < 8; shift += width) shifts.push_back(shift);
    return low_bits(spread(bytes(offset, count), run, Fn::ShiftRight, shifts), width);
  }

  /// Digits of base 3, which each byte holds as a fraction of 256.
  Value trits(int64_t offset, int64_t count, int digits) const {
    Ints powers = {1, 3, 9, 27, 81};
    powers.resize(digits);
    const Value fractions = b.cast(spread(bytes(offset, count), count, Fn::Mul, powers), DType::U16);
    return b.apply(Fn::ShiftRight, b.mul(fractions, 3.0), 8.0);
  }

  Value low_bits(Value x, int width) const {
    return b.apply(Fn::And, x, b.integer(x.dtype(), (1 << width) - 1));
  }
  Value high_bits(Value x, int first) const {
    return b.apply(Fn::ShiftRight, x, b.integer(x.dtype(), first));
  }
  Value join(Value low, Value high, int width) const {
    return b.apply(Fn::Or, low, b.apply(Fn::ShiftLeft, high, b.integer(low.dtype(), width)));
  }

  Value looked_up(const std::vector<double>& table, Value codes) const {
    return b.gather(b.constant(Tensor::from_reals(DType::F32, {std::ssize(table)}, table)), 0, {codes});
  }

  /// `scales * (codes - zero)`, each scale serving an equal share of the codes.
  Value scaled(Value scales, Value codes, double zero = 0) const {
    const Value values = b.sub(b.cast(codes, DType::F32), zero);
    return b.mul(stretched(scales, codes), values);
  }
  Value stretched(Value x, Value like) const {
    return repeat_axis(b, x, 1, 1, floor_div(like.dim(1), x.dim(1)));
  }

  Builder& b;

 private:
  Value spread(Value x, int64_t run, Fn fn, const Ints& operands) const {
    const Value runs = b.reshape(x, {x.dim(0), floor_div(x.dim(1), run), 1, run});
    const Value each = b.constant(Tensor::from_integers(DType::U8, {std::ssize(operands), 1}, operands));
    return b.reshape(b.apply(fn, runs, each), {x.dim(0), x.dim(1) * std::ssize(operands)});
  }

  Value rows_;
};

Value five_bit_codes(const Blocks& x, int64_t offset) {
  const Value low = x.codes(offset + 4, 16, 4, 16);
  return x.join(low, x.codes(offset, 4, 1, 1), 4);
}

Value with_offset(const Blocks& x, Value codes) {
  const Value product = x.scaled(x.real(0), codes);
  return x.b.add(product, x.real(2));
}

/// Groups of codes, whose scales and minima are codes themselves, of the two reals at `offset`.
Value with_minima(const Blocks& x, int64_t offset, Value scales, Value minima, Value codes) {
  const Value product = x.scaled(x.scaled(x.real(offset), scales), codes);
  return x.b.sub(product, x.stretched(x.scaled(x.real(offset + 2), minima), codes));
}

/// Twelve bytes hold eight scales and eight minima of 6 bits.
Value with_six_bit_minima(const Blocks& x, Value codes) {
  const auto eight = [&](Value first, Value rest) {
    return x.b.concat({x.low_bits(first, 6), x.join(rest, x.high_bits(first, 6), 4)}, 1);
  };
  const Value scales = eight(x.bytes(4, 4), x.low_bits(x.bytes(12, 4), 4));
  return with_minima(x, 0, scales, eight(x.bytes(8, 4), x.high_bits(x.bytes(12, 4), 4)), codes);
}

Value q2_k(const Blocks& x) {
  const Value pairs = x.bytes(0, 16);
  return with_minima(x, 80, x.low_bits(pairs, 4), x.high_bits(pairs, 4), x.codes(16, 64, 2, 32));
}

Value q3_k(const Blocks& x) {
  const Value scales = x.scaled(x.real(108), x.join(x.codes(96, 8, 4, 8), x.codes(104, 4, 2, 4), 4), 32);
  return x.scaled(scales, x.join(x.codes(32, 64, 2, 32), x.codes(0, 32, 1, 32), 2), 4);
}

Value q5_k(const Blocks& x) {
  return with_six_bit_minima(x, x.join(x.codes(48, 128, 4, 32), x.codes(16, 32, 1, 32), 4));
}

Value q6_k(const Blocks& x) {
  const Value scales = x.scaled(x.real(208), x.signed_bytes(192, 16));
  return x.scaled(scales, x.join(x.codes(0, 128, 4, 64), x.codes(128, 64, 2, 32), 4), 32);
}

Value nonlinear(const Blocks& x, Value codes) {
  return x.looked_up({-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}, codes);
}

Value iq4_xs(const Blocks& x) {
  const Value scales = x.scaled(x.real(0), x.join(x.codes(4, 4, 4, 1), x.codes(2, 2, 2, 1), 4), 32);
  return x.scaled(scales, nonlinear(x, x.codes(8, 128, 4, 16)));
}

Value tq1_0(const Blocks& x) {
  const Value digits = x.b.concat({x.trits(0, 32, 5), x.trits(32, 16, 5), x.trits(48, 4, 4)}, 1);
  return x.scaled(x.real(52), digits, 1);
}

/// Codes of f4e2m1. A scale's byte is a float of its own, but has no NaN.
Value scaled_fp4(const Blocks& x, Value scale_bytes, double (*scale_of)(int), Value codes) {
  // Half of each scale and twice each value, so that the largest scale is finite.
  std::vector<double> halves(256);
  for (int byte = 0; byte < 256; ++byte) halves[byte] = scale_of(byte) / 2;
  const Value values = x.b.mul(x.b.cast(x.b.make(Bitcast{DType::F4E2M1}, {codes}), DType::F32), 2.0);
  return x.scaled(x.looked_up(halves, scale_bytes), values);
}

Value mxfp4(const Blocks& x) {
  return scaled_fp4(
      x, x.bytes(0, 1), [](int byte) { return std::ldexp(1, byte - 127); }, x.codes(1, 16, 4, 16));
}

Value nvfp4(const Blocks& x) {
  const auto scale_of = [](int byte) {
    const int exponent = byte / 8 % 16;
    return byte == 127 ? 0 : std::ldexp(byte % 8 + (exponent > 0 ? 8 : 0), std::max(exponent, 1) - 10);
  };
  return scaled_fp4(x, x.bytes(0, 4), scale_of, x.codes(4, 32, 4, 8));
}

struct Format {
  std::string_view name;
  int64_t elements, bytes;
  Value (*decode)(const Blocks&);
};

using X = const Blocks&;

constexpr Format formats[] = {
    {"gguf:q1_0", 128, 18, [](X x) { return x.scaled(x.real(0), x.b.mul(x.codes(2, 16, 1, 1), 2.0), 1); }},
    {"gguf:q2_0", 64, 18, [](X x) { return x.scaled(x.real(0), x.codes(2, 16, 2, 1), 1); }},
    {"gguf:q4_0", 32, 18, [](X x) { return x.scaled(x.real(0), x.codes(2, 16, 4, 16), 8); }},
    {"gguf:q4_1", 32, 20, [](X x) { return with_offset(x, x.codes(4, 16, 4, 16)); }},
    {"gguf:q5_0", 32, 22, [](X x) { return x.scaled(x.real(0), five_bit_codes(x, 2), 16); }},
    {"gguf:q5_1", 32, 24, [](X x) { return with_offset(x, five_bit_codes(x, 4)); }},
    {"gguf:q8_0", 32, 34, [](X x) { return x.scaled(x.real(0), x.signed_bytes(2, 32)); }},
    {"gguf:q8_1", 32, 36, [](X x) { return x.scaled(x.real(0), x.signed_bytes(4, 32)); }},
    {"gguf:q2_k", 256, 84, q2_k},
    {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_k", 256, 144, [](X x) { return with_six_bit_minima(x, x.codes(16, 128, 4, 32)); }},
    {"gguf:q5_k", 256, 176, q5_k},
    {"gguf:q6_k", 256, 210, q6_k},
    {"gguf:q8_k", 256, 292, [](X x) { return x.scaled(x.real(0, DType::F32), x.signed_bytes(4, 256)); }},
    {"gguf:iq4_nl", 32, 18, [](X x) { return x.scaled(x.real(0), nonlinear(x, x.codes(2, 16, 4, 16))); }},
    {"gguf:iq4_xs", 256, 136, iq4_xs},
    {"gguf:tq1_0", 256, 54, tq1_0},
    {"gguf:tq2_0", 256, 66, [](X x) { return x.scaled(x.real(64), x.codes(0, 64, 2, 32), 1); }},
    {"gguf:mxfp4", 32, 17, mxfp4},
    {"gguf:nvfp4", 64, 36, nvfp4},
};

Results dequantize_packed(Builder& b, const Call& call) {
  const std::string_view name = call.attribute("format").text;
  const Format* format = std::ranges::find(formats, name, &Format::name);
  if (format == std::end(formats)) {
    fail("the format {} is not supported; the formats are {}", quote(name),
         join(formats, ", ", [](const Format& known) { return std::string(known.name); }));
  }
  const Value x = call.input(0, 1, 1);
  const Shape& shape = call.attribute("shape").integers;
  const DType to = element_type(call.integer("output_dtype", 1));
  if (x.dtype() != DType::U8) fail("the input is {} but must hold bytes", to_string(x.type()));
  if (!is_float(to)) fail("output_dtype is {} but must be a float", name_of(to));
  if (shape.empty() || shape.back() % format->elements != 0)
    fail("the rows of the shape {} are not whole blocks of {}", to_string(shape), format->elements);
  const Blocks blocks(b, b.reshape(x, {element_count(shape) / format->elements, format->bytes}));
  return b.cast(b.reshape(format->decode(blocks), to_dims(shape)), to);
}

}  // namespace

Importers gguf_importers() { return {{"DequantizePacked", dequantize_packed}}; }

}  // namespace ferrule::onnx

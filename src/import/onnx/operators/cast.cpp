// Changes of element type.
#include <cmath>

#include "import/onnx/operators/common.hpp"
#include "import/onnx/tensor_reader.hpp"
#include "ops/quantization.hpp"

namespace ferrule::onnx {
namespace {

/// A Cast gives the nearest power of two, from which the other roundings are at most one step.
Value to_power_of_two(Builder& b, const Call& call, Value x) {
  const std::string_view mode = call.choice("round_mode", {"up", "down", "nearest"});
  const double largest = largest_finite(DType::F8E8M0);
  const DType wide = x.dtype() == DType::F64 ? DType::F64 : DType::F32;
  const Value magnitude = b.apply(Fn::Abs, b.cast(x, wide)), held = clamp(b, magnitude, 1 / largest, largest);
  Value y = b.cast(b.cast(held, DType::F8E8M0), wide);
  if (mode == "up") y = b.where(b.apply(Fn::Less, y, held), b.mul(y, 2.0), y);
  if (mode == "down") y = b.where(b.apply(Fn::Less, held, y), b.mul(y, 0.5), y);
  if (!call.flag("saturate", true)) y = b.where(b.apply(Fn::Equal, held, magnitude), y, b.scalar(wide, NAN));
  return b.cast(y, DType::F8E8M0);
}

/// Unlike the wider integers, these take the nearest value. The standard leaves one out of range undefined,
/// and its reference gives 0.
Value to_small_integer(Builder& b, Value x, DType to) {
  const Value nearest = b.apply(Fn::Nearbyint, widen(b, x)), y = b.cast(nearest, to);
  return b.where(b.apply(Fn::Equal, b.cast(y, nearest.dtype()), nearest), y, b.integer(to, 0));
}

Value cast_to(Builder& b, const Call& call, DType to) {
  const Value x = call.input(0);
  if (!is_storage_type(to) || x.dtype() == to) return b.cast(x, to);
  if (to == DType::F8E8M0) return to_power_of_two(b, call, x);
  if (is_float(to)) return call.flag("saturate", true) ? saturating_cast(b, x, to) : b.cast(x, to);
  return is_float(x.dtype()) ? to_small_integer(b, x, to) : b.cast(x, to);
}

Results cast(Builder& b, const Call& call) { return cast_to(b, call, element_type(call.integer("to"))); }

Results cast_like(Builder& b, const Call& call) { return cast_to(b, call, call.input(1).dtype()); }

Results bit_cast(Builder& b, const Call& call) {
  const DType from = call.input(0).dtype(), to = element_type(call.integer("to"));
  if (bit_width(from) != bit_width(to)) fail("{} and {} differ in width", name_of(from), name_of(to));
  // A bool has no bits but those of 0 and 1.
  const auto as_number = [](DType dtype) { return dtype == DType::Bool ? DType::U8 : dtype; };
  return b.cast(b.make(Bitcast{as_number(to)}, {b.cast(call.input(0), as_number(from))}), to);
}

}  // namespace

Importers cast_importers() {
  return {
      {"BitCast", bit_cast},
      {"Cast", cast},
      {"CastLike", cast_like},
  };
}

}  // namespace ferrule::onnx

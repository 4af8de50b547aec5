#include "support/quantized_layer.hpp"

#include <cmath>

#include "base/format.hpp"

namespace ferrule {
namespace {

/// A whole number in a type's range.
int64_t code_of(Dice& dice, const std::string& type) { return dice.roll(0, 255) - (type == "i8" ? 128 : 0); }

std::string constant(const std::string& type, const Shape& shape, const std::string& elements) {
  return format("{}{}{{{}}}", type, to_string(shape), elements);
}

std::string spread(const std::string& type, const Shape& stored, const std::string& elements,
                   const Shape& shape) {
  return format("broadcast[{}]({})", to_string(shape), constant(type, stored, elements));
}

/// A tensor's type, scale and zero point.
struct Codes {
  Codes(Dice& dice, Shape shape, int64_t exponent)
      : type(dice.pick({"u8", "i8"})),
        shape(std::move(shape)),
        scale(std::ldexp(1.0, static_cast<int>(exponent))),
        zero(dice.pick({int64_t{0}, int64_t{type == "i8" ? -128 : 128}, code_of(dice, type)})) {}

  std::string scaling() const {
    const Shape one(shape.size(), 1);
    return format("{}, {}", spread("f32", one, format("{}", scale), shape),
                  spread(type, one, std::to_string(zero), shape));
  }
  std::string quantize(const std::string& x) const {
    return format("quantize[{}]({}, {})", type, x, scaling());
  }
  std::string dequantize(const std::string& x) const { return format("dequantize({}, {})", x, scaling()); }
  std::string input(std::string_view name) const {
    return format("input %{}: f32{}\n", name, to_string(shape));
  }
  /// Of an input, spread over all the codes.
  std::string rounded(std::string_view name) const {
    return dequantize(quantize(format("mul(%{}, {})", name, 128 * scale)));
  }

  std::string type;
  Shape shape;
  double scale;
  int64_t zero;
};

struct Geometry {
  std::string op;
  Shape x, w, y;
  /// Of one number for each filter.
  Shape by_filter;
  bool takes_zero_points = true;
};

Geometry random_geometry(Dice& dice, int64_t multiple) {
  if (dice.one_in(3)) {
    const int64_t rows = dice.pick({1, 7, 101}), depth = multiple * dice.roll(2, 150 / multiple);
    const int64_t columns = dice.pick({1, 10, 64, 152});
    return {"matmul", {rows, depth}, {depth, columns}, {rows, columns}, {1, columns}};
  }
  const bool is_depthwise = multiple == 1 && dice.one_in(4);
  const int64_t groups = is_depthwise ? dice.pick({5, 32, 70}) : multiple == 1 ? dice.pick({1, 1, 3}) : 1;
  const int64_t channels = is_depthwise ? 1 : multiple * dice.roll(1, 16 / multiple);
  const int64_t filters = is_depthwise ? groups : groups * dice.pick({3, 32, 72});
  const int64_t rank = dice.pick({1, 2, 2, multiple == 1 ? 3 : 2});
  const Ints taps = dice.rolls(rank, 1, rank == 3 ? 2 : 3), strides = dice.rolls(rank, 1, 2);
  const Ints dilations = dice.rolls(rank, 1, 2), before = dice.rolls(rank, 0, 1),
             after = dice.rolls(rank, 0, 1);
  Geometry g = {format("conv[{}, {}, {}, {}, {}]", to_string(strides), to_string(dilations),
                       to_string(before), to_string(after), groups),
                {2},
                {filters},
                {2},
                Shape(rank + 2, 1),
                groups == 1 || is_depthwise};
  for (int64_t axis = 0; axis < rank; ++axis) {
    g.x.push_back(dice.roll(5, 7));
    g.w.push_back(taps[axis]);
    const int64_t room = g.x.back() + before[axis] + after[axis] - (taps[axis] - 1) * dilations[axis];
    g.y.push_back((room - 1) / strides[axis] + 1);
  }
  g.x.push_back(channels * groups), g.w.push_back(channels), g.y.push_back(filters);
  g.by_filter[0] = filters;
  return g;
}

std::string random_weights(Dice& dice, const Geometry& g) {
  const std::string type = dice.pick({"i8", "i8", "u8"});
  const auto each_filter = [&](const auto& draw) {
    return join(Ints(element_count(g.by_filter)), ", ", [&](int64_t) { return format("{}", draw()); });
  };
  const std::string scales = each_filter([&] { return dice.pick({0x1p-7, 0x1p-8}); });
  const bool is_symmetric = !g.takes_zero_points || !dice.one_in(3);
  const std::string zeros = is_symmetric     ? (type == "i8" ? "0" : "128")
                            : dice.one_in(2) ? std::to_string(code_of(dice, type))
                                             : each_filter([&] { return code_of(dice, type); });
  return format("dequantize({}, {}, {})",
                constant(type, g.w, type == "i8" ? "random 1 in [-128, 127]" : "random 1 in [0, 255]"),
                spread("f32", g.by_filter, scales, g.w), spread(type, g.by_filter, zeros, g.w));
}

}  // namespace

QuantizedLayer random_quantized_layer(Dice& dice, int64_t channel_multiple) {
  const Geometry g = random_geometry(dice, channel_multiple);
  const Codes x(dice, g.x, -4), sum(dice, g.y, -2), residual(dice, g.y, -3), result(dice, g.y, -3);
  std::string text = x.input("x") + residual.input("r");
  std::string y = format("{}({}, {})", g.op, x.rounded("x"), random_weights(dice, g));
  if (!dice.one_in(4))
    y = format("add({}, cast[f32]({}))", y, constant("i32", {g.y.back()}, "random 2 in [-9, 9]"));
  if (dice.one_in(3)) y = sum.dequantize(sum.quantize(y));
  if (dice.one_in(2))
    y = format("add({}, {})", y, dice.one_in(3) ? "floor(mul(%r, 9))" : residual.rounded("r"));
  y = dice.pick({y, format("relu({})", y), format("min(max({}, 0), 6)", y), format("abs({})", y)});
  if (!dice.one_in(4)) y = result.quantize(y);
  return {text + "output y = " + y, g.op != "matmul"};
}

}  // namespace ferrule

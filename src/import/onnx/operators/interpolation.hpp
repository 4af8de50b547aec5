// The weight of a pixel at a distance that is not negative.
#pragma once

#include "ops/builder.hpp"

namespace ferrule::onnx {

inline Value linear_weight(Builder& b, Value distance) { return b.apply(Fn::Relu, b.sub(1.0, distance)); }

/// Keys' kernel, whose slope at distance 1 is `a`.
inline Value cubic_weight(Builder& b, Value distance, double a) {
  const auto polynomial = [&](std::initializer_list<double> coefficients) {
    Value sum;
    for (double c : coefficients) sum = sum ? b.add(b.mul(sum, distance), c) : b.scalar(distance.dtype(), c);
    return sum;
  };
  const Value near = polynomial({a + 2, -(a + 3), 0, 1}), far = polynomial({a, -5 * a, 8 * a, -4 * a});
  const Value tail = b.where(b.apply(Fn::Less, distance, 2.0), far, b.scalar(distance.dtype(), 0));
  return b.where(b.apply(Fn::LessEqual, distance, 1.0), near, tail);
}

}  // namespace ferrule::onnx

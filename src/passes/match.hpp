// Questions that rules ask about values.
#pragma once

#include <array>

#include "ops/builder.hpp"
#include "ops/is_view.hpp"

namespace ferrule {

/// Masks and position tables of up to this many elements may be computed and inspected at compile time.
inline constexpr int64_t table_size = int64_t{1} << 20;

/// The node that computes `value`, if it applies `fn`.
const Node* applied(Value value, Fn fn);
/// The two operands, and the same swapped.
std::array<std::pair<Value, Value>, 2> both_orders(const Node& node);

bool is_contraction(const Node& node);
/// What a chain of views looks at.
Value viewed(Value value);
/// The operand of a broadcast, or else the value itself.
Value unbroadcast(Value value);

const Blob* constant_of(Value value);
/// A constant that can be changed for its one user without holding a weight twice.
bool is_private_constant(Value value);
/// The one number in a small constant or a view of one, if all its elements are equal.
std::optional<double> splat_of(Value value);
inline bool is_splat(Value value, double number) { return splat_of(value) == number; }

/// `value * factor`.
struct Scaled {
  Value value;
  double factor = 1;
};
/// Takes off one multiplication or division of floats by a number, if there is one.
Scaled as_scaled(Value value);

/// Whether `to` holds every value of `from`.
bool is_lossless(DType from, DType to);

}  // namespace ferrule

#pragma once

#include "ops/builder.hpp"

namespace ferrule {

struct Operands;

enum class ScatterKind : uint8_t { Replace, Sum, Prod, Max, Min };

std::span<const std::string_view> scatter_kind_names();
/// What combines an element with an update. Not for Replace.
Fn combiner_of(ScatterKind kind);

/// (data, positions i64[m], updates): `data` with slice `j` of `updates` along `axis` put at, or combined
/// with, its slice `positions[j]`. Updates apply in order on every target, so the last one replaces the
/// others; narrow floats are rounded once. An update whose position is negative or past the end is dropped.
struct Scatter {
  static const OpKind kind;
  ScatterKind combination = ScatterKind::Replace;
  int64_t axis = 0;
  void fields(Fields& f) { f("kind", combination, scatter_kind_names()), f("axis", axis); }
};

Type infer(const Scatter& op, const Types& inputs);
void run_loops(const Scatter& op, const Operands& at);

/// Writes where `b.gather(data, axis, indices)` reads, and `updates` is broadcast to the shape of that. As
/// there, a negative index counts from the end and one out of range is a RunError.
Value scatter(Builder& b, ScatterKind kind, Value data, int64_t axis, const Values& indices, Value updates);

/// An i64 in [0, extent) for each index, by the rules of a gather.
Value checked_positions(Builder& b, Value indices, Dim extent);

}  // namespace ferrule

// The operators. Broadcasts and casts are explicit, and axes count from 0.
#pragma once

#include "ir/graph.hpp"
#include "ops/scalar.hpp"

namespace ferrule {

// Sources.

struct Constant {
  static const OpKind kind;
  Blob value;
  void fields(Fields& f) { f("value", value); }
};

/// i64[size]: 0, 1, 2, ...
struct Iota {
  static const OpKind kind;
  Dim size;
  void fields(Fields& f) { f("size", size); }
};

/// i64[]: the value of a dimension.
struct DimValue {
  static const OpKind kind;
  Dim value;
  void fields(Fields& f) { f("value", value); }
};

// Arithmetic.

/// Operands of one shape. In the text form the function's name is the operator's: `add(%a, %b)`.
struct Elementwise {
  static const OpKind kind;
  Fn fn = Fn::Add;
  void fields(Fields& f) { f("fn", fn, fn_names()); }
};

/// As `convert` in base/convert.hpp. It always rounds, also inside a fused region.
struct Cast {
  static const OpKind kind;
  DType to = DType::F32;
  void fields(Fields& f) { f("to", to); }
};

/// The same bits as another type of the same `byte_size`. Neither is bool.
struct Bitcast {
  static const OpKind kind;
  DType to = DType::F32;
  void fields(Fields& f) { f("to", to); }
};

// Movement.

/// The element counts must not be provably different; whoever cannot prove them equal adds a guard.
struct Reshape {
  static const OpKind kind;
  Dims shape;
  void fields(Fields& f) { f("shape", shape); }
};

/// Axis `i` of the result is axis `perm[i]` of the operand.
struct Transpose {
  static const OpKind kind;
  Ints perm;
  void fields(Fields& f) { f("perm", perm); }
};

/// Repeats axes of size 1. The rank stays.
struct Broadcast {
  static const OpKind kind;
  Dims shape;
  void fields(Fields& f) { f("shape", shape); }
};

/// Element `i` of each axis is the operand's `starts + i * steps`, which is in range. Steps may be negative.
struct Slice {
  static const OpKind kind;
  Dims starts, sizes;
  Ints steps;
  void fields(Fields& f) { f("starts", starts), f("sizes", sizes), f("steps", steps); }
};

/// (x, fill of rank 0). The amounts are not negative: cropping is a Slice.
struct Pad {
  static const OpKind kind;
  Dims before, after;
  void fields(Fields& f) { f("before", before), f("after", after); }
};

struct Concat {
  static const OpKind kind;
  int64_t axis = 0;
  void fields(Fields& f) { f("axis", axis); }
};

// Indexing.

/// (data, i0, i1, ...): k integer tensors of one shape index the k axes from `axis` on, as NumPy's
/// `data[:, i0, i1]`. A negative index counts from the end; one out of range is a RunError.
struct Gather {
  static const OpKind kind;
  int64_t axis = 0;
  void fields(Fields& f) { f("axis", axis); }
};

// Reductions. Narrow floats accumulate in float or better.

/// The axes ascend, and stay in the result with size 1.
struct Reduce {
  static const OpKind kind;
  ReduceKind reduction = ReduceKind::Sum;
  Ints axes;
  void fields(Fields& f) { f("kind", reduction, reduce_kind_names()), f("axes", axes); }
};

enum class ScanKind : uint8_t { Sum, Prod, LogSumExp };

std::span<const std::string_view> scan_kind_names();

/// The inclusive running total along one axis.
struct Scan {
  static const OpKind kind;
  int64_t axis = 0;
  ScanKind total = ScanKind::Sum;
  void fields(Fields& f) { f("axis", axis), f("kind", total, scan_kind_names()); }
};

/// How a window slides over the spatial axes of a channels-last tensor. Pads are not negative.
struct Window {
  Ints strides, dilations;
  Dims pad_before, pad_after;

  int rank() const { return static_cast<int>(strides.size()); }
  /// How many places a window of `size` takes along spatial axis `axis` of length `input`.
  Dim positions(int axis, Dim input, Dim size) const {
    const Dim span = (size - 1) * dilations[axis] + 1;
    return floor_div(input + pad_before[axis] + pad_after[axis] - span, strides[axis]) + 1;
  }
  void fields(Fields& f) {
    f("strides", strides), f("dilations", dilations), f("pad_before", pad_before), f("pad_after", pad_after);
  }
  bool operator==(const Window&) const = default;
};

/// Pooling of [N, spatial..., C]. Padding holds the reduction's identity, and Mean divides by the whole
/// window.
struct WindowReduce {
  static const OpKind kind;
  ReduceKind reduction = ReduceKind::Max;
  Ints size;
  Window window;
  void fields(Fields& f) { f("kind", reduction, reduce_kind_names()), f("size", size), window.fields(f); }
};

// Contractions. Operands and result have one type; narrow floats accumulate in float or better.

/// [batch..., M, K] x [batch..., K, N], with equal batch axes.
struct MatMul {
  static const OpKind kind;
  void fields(Fields&) {}
};

/// x[N, spatial..., C] with w[K, spatial..., C / groups] gives [N, spatial..., K]. Pads with zeros.
struct Conv {
  static const OpKind kind;
  Window window;
  int64_t groups = 1;
  void fields(Fields& f) { window.fields(f), f("groups", groups); }
};

// Composites stay whole through simplification, and are decomposed when no solver claims them.

struct Softmax {
  static const OpKind kind;
  int64_t axis = 0;
  bool logarithm = false;
  void fields(Fields& f) { f("axis", axis), f("logarithm", logarithm); }
};

/// `d / sqrt(mean(d * d) + epsilon)` over the axes, where d is `x - mean(x)` if centered and else x. It is
/// the core of the layer, instance, group and RMS norms, whose scale and bias are ordinary arithmetic.
struct Normalize {
  static const OpKind kind;
  Ints axes;
  double epsilon = 1e-5;
  bool centered = true;
  void fields(Fields& f) { f("axes", axes), f("epsilon", epsilon), f("centered", centered); }
};

/// The i64 position of the first (or last) extreme; a NaN is the extreme. The axis stays with size 1.
struct ArgReduce {
  static const OpKind kind;
  ReduceKind reduction = ReduceKind::Max;
  int64_t axis = 0;
  bool last = false;
  void fields(Fields& f) { f("kind", reduction, reduce_kind_names()), f("axis", axis), f("last", last); }
};

/// The gradient of Conv for its input: x[N, spatial..., C] with w[C, spatial..., K / groups] gives
/// [N, spatial..., K], each spatial size being `(in - 1) * stride + (size - 1) * dilation + 1` less the pads.
/// Here alone a pad may be negative, which is how output padding is said.
struct ConvTranspose {
  static const OpKind kind;
  Window window;
  int64_t groups = 1;
  void fields(Fields& f) { window.fields(f), f("groups", groups); }
};

/// `softmax(scale * q k^T + bias) v` for q[B, H, Sq, D], k[B, Hkv, Sk, D], v[B, Hkv, Sk, Dv] and an optional
/// bias[B, H, Sq, Sk] of their type or f32. Head h reads key head `h / (H / Hkv)`. The result is
/// [B, Sq, H, Dv], the order in which the next projection reads it. Scores are computed in float or better.
struct Attention {
  static const OpKind kind;
  double scale = 1;
  /// Query i sees the keys up to `i + Sk - Sq`; the others score minus infinity.
  bool causal = false;
  /// A query whose scores are all minus infinity gives zeros, not NaN.
  bool zero_masked_rows = false;
  void fields(Fields& f) { f("scale", scale), f("causal", causal), f("zero_masked_rows", zero_masked_rows); }
};

/// Every operator but Parameter, by name.
std::span<const OpKind* const> all_ops();

}  // namespace ferrule

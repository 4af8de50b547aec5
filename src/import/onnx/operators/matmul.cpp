// Matrix products and determinants.
#include "import/onnx/control_flow.hpp"
#include "import/onnx/operators/common.hpp"
#include "import/onnx/operators/einsum.hpp"

namespace ferrule::onnx {
namespace {

Results matmul(Builder& b, const Call& call) { return b.matmul(call.input(0, 1), call.input(1, 1)); }

Value transposed_if(Builder& b, bool wanted, Value x) {
  if (!wanted || x.rank() < 2) return x;
  Ints perm = identity_permutation(x.rank());
  std::swap(perm[x.rank() - 2], perm[x.rank() - 1]);
  return b.transpose(x, perm);
}

Results gemm(Builder& b, const Call& call) {
  const Value left = transposed_if(b, call.flag("transA"), call.input(0, 1));
  const Value right = transposed_if(b, call.flag("transB"), call.input(1, 2, 2));
  const Value y = scaled(b, b.matmul(left, right), call.real("alpha", 1));
  const double beta = call.real("beta", 1);
  if (!call.has_input(2) || beta == 0) return y;
  return b.add(y, b.broadcast(scaled(b, call.input(2, 0, y.rank()), beta), y.shape()));
}

/// Each token times the matrices of the groups that it selects.
Results grouped_matmul(Builder& b, const Call& call) {
  const Value x = call.input(0, 2, 2), w = transposed_if(b, call.flag("transB"), call.input(1, 3, 3));
  const Value groups = index_input(b, call, 2, 2, 2);
  Value y;
  if (typical(groups.type().size()) <= typical(w.dim(0))) {
    // For a few tokens, reading the weights is the cost, and a fused sum reads only the selected ones.
    const Value tokens = b.reshape(x, {x.dim(0), 1, x.dim(1), 1});
    b.assume_equal(x.dim(1), w.dim(1));
    const Value products = b.mul(widen(b, tokens), widen(b, b.gather(w, 0, {groups})));
    y = b.cast(remove_axes(b, b.reduce(ReduceKind::Sum, products, {2}), {2}), x.dtype());
  } else {
    y = b.gather(b.matmul(x, w), 0, {groups, b.iota({x.dim(0), 1}, 0)});
  }
  return call.has_input(3) ? b.add(y, b.gather(call.input(3, 2, 2), 0, {groups})) : y;
}

Results contract(Builder& b, const Call& call) {
  return einsum(b, call.attribute("equation").text, call.all_inputs());
}

/// One column of Gaussian elimination with partial pivoting. It carries the matrices, of which the rows
/// before `i` are spent, and the signed product of the pivots.
Trip eliminate(Builder& b, Draft& /*body*/, Value i, const Values& carried) {
  const Dims plane = sizes_of(carried[0], 0, 2);
  const Value rows = b.iota(plane, 1), zero = b.scalar(DType::F64, 0);
  const Value sizes = b.apply(Fn::Abs, b.gather(carried[0], 2, {i}));
  const Value best = b.make(ArgReduce{ReduceKind::Max, 1},
                            {b.where(b.apply(Fn::Less, rows, i), b.scalar(DType::F64, -1), sizes)});
  const Value order =
      b.where(b.apply(Fn::Equal, rows, i), best, b.where(b.apply(Fn::Equal, rows, best), i, rows));
  const Value swapped = b.gather(carried[0], 0, {b.iota(plane, 0), order}), at = b.reshape(i, {1});
  const Value row = b.gather(swapped, 1, {at}), column = b.gather(swapped, 2, {at}),
              pivot = b.gather(row, 2, {at});
  const Value factors = b.where(b.apply(Fn::Equal, pivot, zero), zero, b.div(column, pivot));
  const Value stays = aligned_to(b, b.apply(Fn::Equal, best, i), 0, 3);
  return {{b.sub(swapped, b.mul(factors, row)),
           b.mul(carried[1], b.where(stays, pivot, b.apply(Fn::Neg, pivot)))}};
}

Results determinant(Builder& b, const Call& call) {
  const Value x = call.input(0, 2);
  const Dims batch = sizes_of(x, 0, x.rank() - 2);
  const Dim size = x.dim(-1);
  b.assume_equal(x.dim(-2), size);
  const Values initial = {b.reshape(b.cast(x, DType::F64), {product(batch), size, size}),
                          b.full({DType::F64, {product(batch), 1, 1}}, 1)};
  const Values last = size == 0 ? initial : repeat(b, call.draft, size, initial, eliminate);
  return b.cast(b.reshape(last[1], batch), x.dtype());
}

}  // namespace

Importers matmul_importers() {
  return {
      {"Det", determinant}, {"Einsum", contract}, {"Gemm", gemm}, {"GroupedMatMul", grouped_matmul},
      {"MatMul", matmul},
  };
}

}  // namespace ferrule::onnx

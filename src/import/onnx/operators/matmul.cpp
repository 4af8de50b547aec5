// Matrix products.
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

}  // namespace

Importers matmul_importers() {
  return {
      {"Einsum", contract},
      {"Gemm", gemm},
      {"GroupedMatMul", grouped_matmul},
      {"MatMul", matmul},
  };
}

}  // namespace ferrule::onnx

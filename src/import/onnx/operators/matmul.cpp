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

Results contract(Builder& b, const Call& call) {
  return einsum(b, call.attribute("equation").text, call.all_inputs());
}

}  // namespace

Importers matmul_importers() {
  return {
      {"Einsum", contract},
      {"Gemm", gemm},
      {"MatMul", matmul},
  };
}

}  // namespace ferrule::onnx

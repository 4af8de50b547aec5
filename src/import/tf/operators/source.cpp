// Operators that read no elements at run time, or only pass them on.
#include "import/onnx/tensor_reader.hpp"
#include "import/tf/constants.hpp"
#include "import/tf/operators/table.hpp"

namespace ferrule::tf {
namespace {

Results constant(Builder& b, const Call& call) {
  return read_constant(b, call.tensors.file(), call.attribute("value").tensor);
}

Results identity(Builder&, const Call& call) { return call.input(0); }

Results identities(Builder&, const Call& call) { return call.all_inputs(); }

Value in_size_type(Builder& b, const Call& call, Value sizes) {
  return b.cast(sizes, type_attribute(call, "out_type", DType::I32));
}

Results shape(Builder& b, const Call& call) { return in_size_type(b, call, list(b, call.input(0).shape())); }

Results size(Builder& b, const Call& call) {
  return in_size_type(b, call, b.dim_value(call.input(0).type().size()));
}

Results rank(Builder& b, const Call& call) { return b.integer(DType::I32, call.input(0).rank()); }

Results fill(Builder& b, const Call& call) {
  return as_onnx(b, call, "Expand", {call.scalar_input(b, 1), call.input(0)});
}

template <int Element>
Results filled_like(Builder& b, const Call& call) {
  return b.full(call.input(0).type(), Element);
}

}  // namespace

Importers source_importers() {
  return {
      {"CheckNumerics", identity},
      {"Const", constant},
      {"EnsureShape", identity},
      {"Fill", fill},
      {"Identity", identity},
      {"IdentityN", identities},
      {"OnesLike", filled_like<1>},
      {"PlaceholderWithDefault", identity},
      {"PreventGradient", identity},
      {"Range", same_as("Range")},
      {"Rank", rank},
      {"Shape", shape},
      {"Size", size},
      {"Snapshot", identity},
      {"StopGradient", identity},
      {"ZerosLike", filled_like<0>},
  };
}

}  // namespace ferrule::tf

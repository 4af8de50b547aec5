#include "target/cuda/solvers/cudnn_graph.hpp"

#include <algorithm>

#include "tune/layouts.hpp"
#include "tune/solver.hpp"

namespace ferrule::cuda::cudnn {
namespace {

cudnnDataType_t data_type(DType dtype) {
  switch (dtype) {
    case DType::F16: return CUDNN_DATA_HALF;
    case DType::BF16: return CUDNN_DATA_BFLOAT16;
    case DType::F32: return CUDNN_DATA_FLOAT;
    case DType::F64: return CUDNN_DATA_DOUBLE;
    default: fail<Declined>("cuDNN has no {}", name_of(dtype));
  }
}

/// cuDNN has no 1-D convolution, so that is a 2-D one of height 1.
Ints at_least_2d(Ints spatial, int64_t height) {
  if (spatial.size() == 1) spatial.insert(spatial.begin(), height);
  return spatial;
}

/// What one direction calls its operation and the attributes of it.
struct Names {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t convolution, first, second, result, alpha, beta;
};

#define FERRULE_CUDNN_NAMES(operation, prefix, first, second, result)                                        \
  Names {                                                                                                    \
    operation, prefix##CONV_DESC, prefix##first, prefix##second, prefix##result, prefix##ALPHA, prefix##BETA \
  }
constexpr std::array names_by_direction = {
    FERRULE_CUDNN_NAMES(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                        CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_, X, W, Y),
    FERRULE_CUDNN_NAMES(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_, DY, W, DX),
    FERRULE_CUDNN_NAMES(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                        CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_, DY, X, DW),
};
#undef FERRULE_CUDNN_NAMES

}  // namespace

ConvGraph::ConvGraph(const ConvProblem& problem, cudnnHandle_t handle)
    : compute_type_(accumulator_type(problem.input(0).dtype, problem.result().dtype)),
      prefers_channels_first_(!problem.x.is_dense() || !problem.w.is_dense() || !problem.y.is_dense()) {
  if (product(problem.x.shape) == 0 || product(problem.y.shape) == 0) throw Declined("an operand is empty");
  const View& result = problem.result();
  const FusedForm form = required_fused_form(problem.epilogue, result.shape);
  std::vector<std::pair<cudnnPointwiseMode_t, std::optional<Descriptor>>> links;
  if (form.residual) links.emplace_back(CUDNN_POINTWISE_ADD, tensor(result, place_of(*form.residual)));
  if (form.bias) {
    Dims channels(result.shape.size(), 1);
    channels.back() = result.shape.back();
    links.emplace_back(CUDNN_POINTWISE_ADD,
                       tensor(View::dense({result.dtype, channels}), place_of(*form.bias)));
  }
  if (form.activation) links.emplace_back(CUDNN_POINTWISE_RELU_FWD, std::nullopt);

  Descriptor value = tensor(result, std::nullopt, !links.empty());
  std::vector<Descriptor> operations = {convolution(problem, value)};
  for (const auto& link : links) {
    const Descriptor next = tensor(result, std::nullopt, &link != &links.back());
    operations.push_back(pointwise(link.first, value, link.second, next));
    value = next;
  }
  graph_.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle)
      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
      .finalize();
}

Descriptor ConvGraph::variant_pack(const Arguments& arguments) const {
  std::vector<void*> pointers;
  pointers.reserve(places_.size());
  for (const std::optional<Place>& place : places_)
    pointers.push_back(place ? place->in(arguments.inputs) : arguments.outputs[0]);
  return Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids_)
      .set_array(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(pointers),
                 pointers.data())
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, arguments.workspace)
      .finalize();
}

Descriptor ConvGraph::tensor(const View& view, std::optional<Place> place, bool is_virtual) {
  // The library tells layouts by all the strides, those of axes of size 1 included, and lists channels
  // second.
  Ints sizes = evaluate(view.shape);
  if (sizes.size() == 3) sizes.insert(sizes.begin() + 1, 1);
  Ints strides = dense_strides(sizes);
  for (Ints* axes : {&sizes, &strides}) std::rotate(axes->begin() + 1, axes->end() - 1, axes->end());
  if (prefers_channels_first_ ? is_dense_channels_first(view) : !view.is_dense())
    strides = dense_strides(sizes);

  const int64_t id = ++tensor_count_;
  if (!is_virtual) {
    ids_.push_back(id);
    places_.push_back(place);
  }
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           data_type(is_virtual ? compute_type_ : view.dtype))
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
      .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, place.value_or(Place()).alignment(32))
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
      .finalize();
}

Descriptor ConvGraph::convolution(const ConvProblem& problem, const Descriptor& result) {
  const Window& window = problem.conv.window;
  const Ints strides = at_least_2d(window.strides, 1);
  const Descriptor geometry =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, data_type(compute_type_))
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(strides))
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, strides)
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, at_least_2d(window.dilations, 1))
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, at_least_2d(evaluate(window.pad_before), 0))
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, at_least_2d(evaluate(window.pad_after), 0))
          .finalize();
  const auto operand = [&](int slot) {
    const View& view = problem.input(slot);
    return tensor(view, Place::of(slot, view.dtype, view.offset));
  };
  const Names& names = names_by_direction.at(static_cast<size_t>(problem.direction));
  Descriptor operation(names.operation);
  operation.set(names.convolution, geometry)
      .set(names.first, operand(0))
      .set(names.second, operand(1))
      .set(names.result, result);
  if (compute_type_ == DType::F64) {
    operation.set(names.alpha, CUDNN_TYPE_DOUBLE, 1.0).set(names.beta, CUDNN_TYPE_DOUBLE, 0.0);
  } else {
    operation.set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F).set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
  }
  return operation.finalize();
}

Descriptor ConvGraph::pointwise(cudnnPointwiseMode_t mode, const Descriptor& x,
                                const std::optional<Descriptor>& operand, const Descriptor& y) const {
  const Descriptor function =
      Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
          .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
          .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, data_type(compute_type_))
          .finalize();
  Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
      .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
  if (operand) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *operand);
  return operation.finalize();
}

}  // namespace ferrule::cuda::cudnn

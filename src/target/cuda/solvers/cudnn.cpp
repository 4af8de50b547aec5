// Convolutions on cuDNN's precompiled engines, which fuse exactly conv, residual, bias and ReLU, in that
// order.
#include <algorithm>

#include "base/log.hpp"
#include "base/stopwatch.hpp"
#include "target/cuda/solvers/cudnn_backend.hpp"
#include "target/cuda/solvers/fused_form.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

using cudnn::Descriptor;

constexpr int64_t most_candidates = 32;
constexpr int64_t workspace_limit = int64_t{1} << 30;

cudnnDataType_t data_type(DType dtype) {
  return dtype == DType::F16    ? CUDNN_DATA_HALF
         : dtype == DType::BF16 ? CUDNN_DATA_BFLOAT16
         : dtype == DType::F32  ? CUDNN_DATA_FLOAT
                                : CUDNN_DATA_DOUBLE;
}

/// cuDNN has no 1-D convolution, so that is a 2-D one of height 1.
Ints at_least_2d(Ints spatial, int64_t height) {
  if (spatial.size() == 1) spatial.insert(spatial.begin(), height);
  return spatial;
}

/// Describes a convolution and its epilogue to the library. Tensors are numbered in order of creation.
class OperationGraph {
 public:
  OperationGraph(const ConvProblem& problem, const FusedForm& form)
      : dtype_(form.output), result_(evaluate(problem.result_shape())) {
    int remaining = static_cast<int>(form.residual.has_value()) + static_cast<int>(form.bias.has_value()) +
                    static_cast<int>(form.activation.has_value());
    const auto next_result = [&] { return tensor(result_, std::nullopt, remaining-- > 0); };

    Descriptor x = next_result();
    convolve(problem, x);
    const auto then = [&](cudnnPointwiseMode_t mode, const std::optional<Descriptor>& operand) {
      const Descriptor y = next_result();
      apply(mode, x, operand, y);
      x = y;
    };
    if (form.residual) then(CUDNN_POINTWISE_ADD, tensor(result_, place_of(*form.residual)));
    if (form.bias) {
      Shape channels(result_.size(), 1);
      channels.back() = result_.back();
      then(CUDNN_POINTWISE_ADD, tensor(channels, place_of(*form.bias)));
    }
    if (form.activation) then(CUDNN_POINTWISE_RELU_FWD, std::nullopt);
  }

  std::vector<Descriptor> operations;
  /// The tensors in memory, and where they are; the output has no place.
  Ints ids;
  std::vector<std::optional<Place>> places;

 private:
  cudnnDataType_t compute_type() const { return data_type(widened(dtype_)); }

  /// A dense channels-last tensor. The library lists sizes and strides channels first.
  Descriptor tensor(const Shape& shape, std::optional<Place> place, bool is_virtual = false) {
    Ints sizes = at_least_2d({shape.begin() + 1, shape.end() - 1}, 1);
    sizes.insert(sizes.begin(), shape.front());
    sizes.push_back(shape.back());
    Ints strides = dense_strides(sizes);
    for (Ints* axes : {&sizes, &strides}) std::rotate(axes->begin() + 1, axes->end() - 1, axes->end());
    const int64_t id = ++tensor_count_;
    if (!is_virtual) {
      ids.push_back(id);
      places.push_back(place);
    }
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
             is_virtual ? compute_type() : data_type(dtype_))
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes)
        .set(CUDNN_ATTR_TENSOR_STRIDES, strides)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, place.value_or(Place()).alignment(32))
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .finalize();
  }

  void convolve(const ConvProblem& problem, const Descriptor& y) {
    const Window& window = problem.conv.window;
    const Ints strides = at_least_2d(window.strides, 1);
    const Descriptor convolution =
        Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, compute_type())
            .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
            .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, std::ssize(strides))
            .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, strides)
            .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, at_least_2d(window.dilations, 1))
            .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, at_least_2d(evaluate(window.pad_before), 0))
            .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, at_least_2d(evaluate(window.pad_after), 0))
            .finalize();
    const auto operand = [&](int slot, const View& view) {
      return tensor(evaluate(view.shape), Place::of(slot, view.dtype, view.offset));
    };
    Descriptor operation(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
    operation.set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, convolution)
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, operand(0, problem.x))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, operand(1, problem.w))
        .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, y);
    set_factor(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, 1);
    set_factor(operation, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, 0);
    operations.push_back(operation.finalize());
  }

  void set_factor(Descriptor& operation, cudnnBackendAttributeName_t name, double value) const {
    if (dtype_ == DType::F64) {
      operation.set(name, CUDNN_TYPE_DOUBLE, value);
    } else {
      operation.set(name, CUDNN_TYPE_FLOAT, static_cast<float>(value));
    }
  }

  void apply(cudnnPointwiseMode_t mode, const Descriptor& x, const std::optional<Descriptor>& operand,
             const Descriptor& y) {
    const Descriptor function = Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                                    .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
                                    .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, compute_type())
                                    .finalize();
    Descriptor operation(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, function)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
    if (operand) operation.set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, *operand);
    operations.push_back(operation.finalize());
  }

  DType dtype_;
  Shape result_;
  int64_t tensor_count_ = 0;
};

class CudnnLaunch final : public Launch {
 public:
  CudnnLaunch(const Gpu& gpu, const ConvProblem& problem, const FusedForm& form, bool fast_math)
      : gpu_(gpu), graph_(problem, form), is_f32_(form.output == DType::F32), fast_math_(fast_math) {
    const Stopwatch watch;
    gpu.make_current();
    const std::shared_ptr<cudnnContext> handle = cudnn::borrow_handle();
    const Descriptor operations = Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                                      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle.get())
                                      .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, graph_.operations)
                                      .finalize();
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (const Descriptor& configuration : candidates(operations, mode)) {
        try {
          adopt(configuration, handle.get());
          log(LogLevel::Debug, "cuDNN {} chose engine {} in {:.1f} ms", cudnn::version(), engine_,
              watch.milliseconds());
          return;
        } catch (const Declined& reason) {
          log(LogLevel::Debug, "cuDNN engine {}: {}", engine_, reason.what());
        }
      }
    }
    throw Declined("no engine suits");
  }

  void issue(Queue& queue, const Arguments& arguments) const override {
    std::vector<void*> pointers;
    for (const std::optional<Place>& place : graph_.places)
      pointers.push_back(place ? place->in(arguments.inputs) : arguments.outputs[0]);
    gpu_.make_current();
    const Descriptor addresses =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, graph_.ids)
            .set_array(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(pointers),
                       pointers.data())
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, arguments.workspace)
            .finalize();
    plan_.execute(addresses, gpu_.native_stream(queue));
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }
  bool uses_tf32() const override { return is_f32_ && uses_tensor_cores_; }
  std::string detail() const override { return format("{} engine {}", cudnn::version(), engine_); }

 private:
  /// Best first, by the library's own estimate.
  static std::vector<Descriptor> candidates(const Descriptor& operations, cudnnBackendHeurMode_t mode) {
    try {
      return Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
          .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, operations)
          .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
          .finalize()
          .get_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, most_candidates);
    } catch (const Declined&) {
      return {};
    }
  }

  void adopt(const Descriptor& configuration, cudnnHandle_t handle) {
    const Descriptor engine =
        configuration.get_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
    engine_ = engine.get_integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX);
    const auto numerics = engine.get<cudnnBackendNumericalNote_t>(
        CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    const auto behaviour = engine.get<cudnnBackendBehaviorNote_t>(
        CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
    const auto noted = [&](cudnnBackendNumericalNote_t note) {
      return std::ranges::count(numerics, note) > 0;
    };
    uses_tensor_cores_ = noted(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
    if (noted(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)) throw Declined("is not deterministic");
    if (noted(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) ||
        noted(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION)) {
      throw Declined("loses precision");
    }
    if (!fast_math_ &&
        (uses_tf32() || noted(CUDNN_NUMERICAL_NOTE_WINOGRAD) || noted(CUDNN_NUMERICAL_NOTE_FFT))) {
      throw Declined("needs fast math");
    }
    if (std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0)
      throw Declined("would take seconds to compile");

    plan_ = Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle)
                .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
                .finalize();
    workspace_bytes_ = plan_.get_integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
    if (workspace_bytes_ > workspace_limit) throw Declined("needs too much workspace");
  }

  const Gpu& gpu_;
  OperationGraph graph_;
  bool is_f32_, fast_math_;
  bool uses_tensor_cores_ = false;
  int64_t engine_ = 0, workspace_bytes_ = 0;
  Descriptor plan_{CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR};
};

class CudnnSolver final : public Solver {
 public:
  explicit CudnnSolver(Gpu& gpu) : gpu_(gpu) {
    gpu.make_current();
    cudnn::borrow_handle();
  }

  std::string_view name() const override { return "cudnn"; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    const auto* conv = problem.as<ConvProblem>();
    if (conv == nullptr) return "not a convolution";
    if (!is_float(conv->x.dtype) || conv->conv.window.rank() > 3)
      return "needs floats in up to three dimensions";
    if (!conv->x.is_dense() || !conv->w.is_dense()) return "needs dense operands";
    if (conv->w.shape.back() == 1 && conv->conv.groups > 1)
      return "leaves depthwise convolutions to a region";
    const std::optional<FusedForm> form = as_fused_form(conv->epilogue, conv->result_shape());
    if (!form || form->output != conv->x.dtype || form->scale != 1 ||
        form->activation.value_or(Fn::Relu) != Fn::Relu) {
      return "cannot fuse this epilogue";
    }
    if (!form->bias && (form->residual || form->activation)) return "fuses nothing without a bias";
    return std::nullopt;
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string&) const override {
    return make_kernel_for_each_size(problem, [&gpu = gpu_](const Problem& sized) {
      const ConvProblem& conv = *sized.as<ConvProblem>();
      const std::optional<FusedForm> form = as_fused_form(conv.epilogue, conv.result_shape());
      if (!form || product(conv.x.shape) == 0) throw Declined("cannot take these sizes");
      return std::make_unique<CudnnLaunch>(gpu, conv, *form, sized.fast_math);
    });
  }

 private:
  Gpu& gpu_;
};

}  // namespace

std::unique_ptr<Solver> make_cudnn_solver(Gpu& gpu) { return std::make_unique<CudnnSolver>(gpu); }

}  // namespace ferrule::cuda

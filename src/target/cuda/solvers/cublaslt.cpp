// cuBLASLt is column-major, so it is asked for the transposed product: out^T = b^T a^T. Its bias then runs
// along our last axis, and its C matrix is our residual.
#include <cublasLt.h>

#include <algorithm>

#include "target/cuda/driver/library.hpp"
#include "target/cuda/solvers/fused_form.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

/// What the library's documentation advises for Hopper.
constexpr uint64_t workspace_limit = 32 << 20;

struct CublasLt {
  SharedLibrary library{format("libcublasLt.so.{}", CUBLAS_VER_MAJOR), "cuBLASLt"};
  FERRULE_IMPORT(cublasLtCreate);
  FERRULE_IMPORT(cublasLtGetStatusString);
  FERRULE_IMPORT(cublasLtMatmul);
  FERRULE_IMPORT(cublasLtMatmulAlgoConfigGetAttribute);
  FERRULE_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  FERRULE_IMPORT(cublasLtMatmulDescInit_internal);
  FERRULE_IMPORT(cublasLtMatmulDescSetAttribute);
  FERRULE_IMPORT(cublasLtMatmulPreferenceInit_internal);
  FERRULE_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  FERRULE_IMPORT(cublasLtMatrixLayoutInit_internal);
  FERRULE_IMPORT(cublasLtMatrixLayoutSetAttribute);
  /// Safe to share between threads, and kept until the process ends.
  cublasLtHandle_t handle = nullptr;

  CublasLt() { check(cublasLtCreate(&handle)); }

  void check(cublasStatus_t status) const {
    if (status != CUBLAS_STATUS_SUCCESS)
      fail<RunError>("cuBLASLt failed: {}", cublasLtGetStatusString(status));
  }
  void set(cublasLtMatmulDescOpaque_t& target, cublasLtMatmulDescAttributes_t attribute, auto value) const {
    check(cublasLtMatmulDescSetAttribute(&target, attribute, &value, sizeof(value)));
  }
  void set(cublasLtMatrixLayoutOpaque_t& target, cublasLtMatrixLayoutAttribute_t attribute,
           auto value) const {
    check(cublasLtMatrixLayoutSetAttribute(&target, attribute, &value, sizeof(value)));
  }
  void set(cublasLtMatmulPreferenceOpaque_t& target, cublasLtMatmulPreferenceAttributes_t attribute,
           auto value) const {
    check(cublasLtMatmulPreferenceSetAttribute(&target, attribute, &value, sizeof(value)));
  }
};

const CublasLt& cublas() {
  static const CublasLt instance;
  return instance;
}

cudaDataType data_type(DType dtype) {
  return dtype == DType::F16    ? CUDA_R_16F
         : dtype == DType::BF16 ? CUDA_R_16BF
         : dtype == DType::F32  ? CUDA_R_32F
                                : CUDA_R_64F;
}

/// An operand as evenly spaced matrices with one contiguous axis.
struct Matrices {
  Dim rows, columns;
  /// The stride of the other axis.
  Dim pitch;
  bool is_row_major;
  Dim count = 1, spacing = 0;
};

std::optional<Matrices> as_matrices(const View& view) {
  const int last = view.rank() - 1;
  Matrices m = {.rows = view.shape[last - 1], .columns = view.shape[last]};
  m.is_row_major = view.strides[last] == 1 || m.columns == 1;
  const int inner = m.is_row_major ? last : last - 1;
  const int outer = m.is_row_major ? last - 1 : last;
  m.pitch = view.shape[outer] == 1 ? view.shape[inner] : view.strides[outer];
  if ((view.strides[inner] != 1 && view.shape[inner] != 1) || !known_le(view.shape[inner], m.pitch))
    return std::nullopt;
  for (int axis = last - 2; axis >= 0; --axis) {
    if (view.shape[axis] == 1) continue;
    if (m.count == 1) m.spacing = view.strides[axis];
    if (view.strides[axis] != m.spacing * m.count || !known_le(0, m.spacing)) return std::nullopt;
    m.count *= view.shape[axis];
  }
  return m;
}

/// A product, or a convolution whose window is one pixel and skips none.
struct Product {
  View a, b;
  std::optional<FusedForm> form;
};

std::optional<Product> as_product(const Problem& problem) {
  if (const auto* matmul = problem.as<MatMulProblem>()) {
    return Product{matmul->a, matmul->b, as_fused_form(matmul->epilogue, matmul->result_shape())};
  }
  const auto* conv = problem.as<ConvProblem>();
  if (conv == nullptr || conv->conv.groups != 1 || !conv->x.is_dense() || !conv->w.is_dense())
    return std::nullopt;
  const Dims result = conv->result_shape();
  const Dims pixels(result.begin(), result.end() - 1);
  const Dim channels = conv->x.shape.back();
  const auto all_equal = [](const auto& values, int64_t wanted) {
    return std::ranges::count(values, wanted) == std::ssize(values);
  };
  const Window& window = conv->conv.window;
  if (product(conv->w.shape) != result.back() * channels || !all_equal(window.strides, 1) ||
      !all_equal(window.pad_before, 0) || !all_equal(window.pad_after, 0)) {
    return std::nullopt;
  }
  return Product{{conv->x.dtype, {product(pixels), channels}, {channels, 1}, conv->x.offset},
                 {conv->w.dtype, {channels, result.back()}, {1, channels}, conv->w.offset},
                 as_fused_form(conv->epilogue, result)};
}

cublasLtEpilogue_t epilogue_of(const FusedForm& form) {
  if (!form.activation) return form.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  if (*form.activation == Fn::Relu) return form.bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  return form.bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
}

class CublasLaunch final : public Launch {
 public:
  CublasLaunch(const Gpu& gpu, const Product& product, bool fast_math)
      : gpu_(gpu),
        form_(product.form.value()),
        a_(Place::of(0, product.a.dtype, product.a.offset)),
        b_(Place::of(1, product.b.dtype, product.b.offset)),
        is_double_(product.a.dtype == DType::F64),
        uses_tf32_(product.a.dtype == DType::F32 && fast_math) {
    const std::optional<Matrices> a = as_matrices(product.a);
    const std::optional<Matrices> b = as_matrices(product.b);
    if (!a || !b || a->columns == 0) throw Declined("the operands are empty or overlap");
    const cublasComputeType_t compute = is_double_   ? CUBLAS_COMPUTE_64F
                                        : uses_tf32_ ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                     : CUBLAS_COMPUTE_32F;
    lt_.check(lt_.cublasLtMatmulDescInit_internal(&operation_, sizeof(operation_), compute,
                                                  is_double_ ? CUDA_R_64F : CUDA_R_32F));
    lt_.set(operation_, CUBLASLT_MATMUL_DESC_TRANSA, b->is_row_major ? CUBLAS_OP_N : CUBLAS_OP_T);
    lt_.set(operation_, CUBLASLT_MATMUL_DESC_TRANSB, a->is_row_major ? CUBLAS_OP_N : CUBLAS_OP_T);
    lt_.set(operation_, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(form_));
    a_layout_ = layout_of(*a, product.a.dtype);
    b_layout_ = layout_of(*b, product.b.dtype);
    out_layout_ =
        layout_of({a->rows, b->columns, b->columns, true, a->count, a->rows * b->columns}, form_.output);
    choose_algorithm();
  }

  void issue(Queue& queue, const Arguments& arguments) const override {
    cublasLtMatmulDescOpaque_t operation = operation_;
    if (form_.bias)
      lt_.set(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, place_of(*form_.bias).in(arguments.inputs));
    const std::array<double, 2> doubles = {form_.scale, form_.residual ? 1.0 : 0.0};
    const std::array<float, 2> floats = {static_cast<float>(doubles[0]), static_cast<float>(doubles[1])};
    const auto factor = [&](int i) -> const void* {
      return is_double_ ? static_cast<const void*>(&doubles[i]) : &floats[i];
    };
    void* out = arguments.outputs[0];
    gpu_.make_current();
    lt_.check(lt_.cublasLtMatmul(
        lt_.handle, &operation, factor(0), b_.in(arguments.inputs), &b_layout_, a_.in(arguments.inputs),
        &a_layout_, factor(1), form_.residual ? place_of(*form_.residual).in(arguments.inputs) : out,
        &out_layout_, out, &out_layout_, &choice_.algo, arguments.workspace, choice_.workspaceSize,
        static_cast<cudaStream_t>(gpu_.native_stream(queue))));
  }

  int64_t workspace_bytes() const override { return static_cast<int64_t>(choice_.workspaceSize); }
  bool uses_tf32() const override { return uses_tf32_; }

  std::string detail() const override {
    const auto setting = [&](cublasLtMatmulAlgoConfigAttributes_t attribute) {
      int32_t value = 0;
      size_t written = 0;
      lt_.check(lt_.cublasLtMatmulAlgoConfigGetAttribute(&choice_.algo, attribute, &value, sizeof(value),
                                                         &written));
      return value;
    };
    return format("algorithm {}, tile {}", setting(CUBLASLT_ALGO_CONFIG_ID),
                  setting(CUBLASLT_ALGO_CONFIG_TILE_ID));
  }

 private:
  cublasLtMatrixLayoutOpaque_t layout_of(const Matrices& m, DType dtype) const {
    cublasLtMatrixLayoutOpaque_t layout = {};
    const Dim inner = m.is_row_major ? m.columns : m.rows;
    const Dim outer = m.is_row_major ? m.rows : m.columns;
    if (std::max({m.count.value(), m.pitch.value(), outer.value()}) > INT32_MAX)
      throw Declined("an axis is too long");
    lt_.check(lt_.cublasLtMatrixLayoutInit_internal(&layout, sizeof(layout), data_type(dtype), inner.value(),
                                                    outer.value(), m.pitch.value()));
    if (m.count == 1) return layout;
    lt_.set(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(m.count.value()));
    lt_.set(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, m.spacing.value());
    return layout;
  }

  void choose_algorithm() {
    cublasLtMatmulPreferenceOpaque_t preference = {};
    lt_.check(lt_.cublasLtMatmulPreferenceInit_internal(&preference, sizeof(preference)));
    lt_.set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_limit);
    // Parts of a split sum are added at full width and in order.
    lt_.set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
            uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    const auto alignment = [](const Place& place) { return static_cast<uint32_t>(place.alignment(256)); };
    lt_.set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(b_));
    lt_.set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(a_));
    if (form_.residual)
      lt_.set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(place_of(*form_.residual)));
    // The heuristic reads the bias pointer's alignment, and not what it points to.
    if (form_.bias)
      lt_.set(operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, uint64_t{alignment(place_of(*form_.bias))});

    int found = 0;
    gpu_.make_current();
    const cublasStatus_t status =
        lt_.cublasLtMatmulAlgoGetHeuristic(lt_.handle, &operation_, &b_layout_, &a_layout_, &out_layout_,
                                           &out_layout_, &preference, 1, &choice_, &found);
    if (status != CUBLAS_STATUS_SUCCESS || found == 0) throw Declined(lt_.cublasLtGetStatusString(status));
  }

  const CublasLt& lt_ = cublas();
  const Gpu& gpu_;
  FusedForm form_;
  Place a_, b_;
  bool is_double_, uses_tf32_;
  cublasLtMatmulDescOpaque_t operation_ = {};
  /// The library takes these by plain pointers, and only reads them.
  mutable cublasLtMatrixLayoutOpaque_t a_layout_ = {}, b_layout_ = {}, out_layout_ = {};
  cublasLtMatmulHeuristicResult_t choice_ = {};
};

class CublasSolver final : public Solver {
 public:
  explicit CublasSolver(Gpu& gpu) : gpu_(gpu) {
    gpu.make_current();
    cublas();
  }

  std::string_view name() const override { return "cublaslt"; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    const std::optional<Product> product = as_product(problem);
    if (!product) return "not a matrix product";
    const DType dtype = product->a.dtype;
    if (!is_float(dtype)) return "needs floats";
    if (!as_matrices(product->a) || !as_matrices(product->b))
      return "needs evenly spaced matrices with a contiguous axis";
    const std::optional<FusedForm>& form = product->form;
    if (!form || form->output != dtype) return "cannot fuse this epilogue";
    // Its GELU is the tanh form, computed with the card's approximate tanh.
    const bool takes_gelu = form->activation == Fn::GeluTanh && problem.fast_math;
    if (form->activation && form->activation != Fn::Relu && !takes_gelu) return "cannot fuse this activation";
    if (dtype == DType::F64 && (form->bias || form->activation)) return "fuses nothing in f64";
    return std::nullopt;
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string&) const override {
    return make_kernel_for_each_size(problem, [&gpu = gpu_](const Problem& sized) {
      const Product product = as_product(sized).value();
      if (!product.form) throw Declined("cannot fuse the epilogue at these sizes");
      return std::make_unique<CublasLaunch>(gpu, product, sized.fast_math);
    });
  }

 private:
  Gpu& gpu_;
};

}  // namespace

std::unique_ptr<Solver> make_cublaslt_solver(Gpu& gpu) { return std::make_unique<CublasSolver>(gpu); }

}  // namespace ferrule::cuda

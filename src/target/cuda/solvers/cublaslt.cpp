// cuBLASLt is column-major, so it is asked for the transposed product: out^T = b^T a^T. Its bias then runs
// along our last axis, and its C matrix is our residual.
#include <algorithm>
#include <bit>
#include <charconv>
#include <mutex>
#include <set>

#include "target/cuda/solvers/cublaslt_library.hpp"
#include "target/cuda/solvers/fused_form.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

/// What the library's documentation advises for Hopper.
constexpr uint64_t workspace_limit = 32 << 20;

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

/// An algorithm is 64 opaque bytes, which the library documents as fit to store for its own version.
std::string to_text(const cublasLtMatmulAlgo_t& algorithm) {
  return join(algorithm.data, ".", [](uint64_t word) { return format("{:x}", word); });
}

cublasLtMatmulAlgo_t parse_algorithm(const std::string& text) {
  cublasLtMatmulAlgo_t algorithm = {};
  const char* next = text.data();
  const char* const end = next + text.size();
  for (uint64_t& word : algorithm.data) {
    next = std::from_chars(next, end, word, 16).ptr;
    if (next != end) ++next;
  }
  if (to_text(algorithm) != text) throw Declined("not one of cuBLASLt's algorithms");
  return algorithm;
}

cublasLtEpilogue_t epilogue_of(const FusedForm& form) {
  if (!form.activation) return form.bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
  if (*form.activation == Fn::Relu) return form.bias ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_RELU;
  return form.bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
}

/// The library loads a kernel on its first use, which takes milliseconds. So a product with an open number of
/// rows loads the best algorithm for each rung of a ladder, eight to an octave, and then keeps to those.
constexpr int64_t highest_rung = 1 << 15;

int64_t rung_for(int64_t rows) {
  const auto step = static_cast<int64_t>(std::max<uint64_t>(std::bit_floor<uint64_t>(rows) / 8, 8));
  return rows == 1 ? 1 : std::min((rows + step - 1) / step * step, highest_rung);
}

struct Ladder {
  std::once_flag loading;
  std::set<std::string> algorithms;
};

class CublasLaunch final : public Launch {
 public:
  CublasLaunch(Gpu& gpu, const MatMulProblem& product, bool fast_math)
      : gpu_(gpu),
        form_(required_fused_form(product.epilogue, product.result_shape())),
        a_(Place::of(0, product.a.dtype, product.a.offset)),
        b_(Place::of(1, product.b.dtype, product.b.offset)),
        is_double_(product.a.dtype == DType::F64),
        uses_tf32_(product.a.dtype == DType::F32 && fast_math),
        dtype_(product.a.dtype) {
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
    left_ = *a;
    columns_ = b->columns;
    b_layout_ = layout_of(*b, dtype_);
    lay_out_for(a->rows);
    // Choosing reads the bias pointer's alignment, and not what it points to.
    if (form_.bias)
      lt_.set(operation_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, uint64_t{alignment_of(place_of(*form_.bias))});
    gpu_.make_current();
  }

  /// Best first, by the library's own estimate.
  std::vector<cublasLtMatmulHeuristicResult_t> suggestions(int most) {
    cublasLtMatmulPreferenceOpaque_t preference = {};
    lt_.check(lt_.cublasLtMatmulPreferenceInit_internal(&preference, sizeof(preference)));
    lt_.set(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, workspace_limit);
    // Parts of a split sum are added at full width and in order.
    lt_.set(preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
            uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    lt_.set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(b_));
    lt_.set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(a_));
    if (form_.residual)
      lt_.set(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
              alignment_of(place_of(*form_.residual)));

    std::vector<cublasLtMatmulHeuristicResult_t> results(most);
    int found = 0;
    const cublasStatus_t status =
        lt_.cublasLtMatmulAlgoGetHeuristic(lt_.handle, &operation_, &b_layout_, &a_layout_, &out_layout_,
                                           &out_layout_, &preference, most, results.data(), &found);
    results.resize(status == CUBLAS_STATUS_SUCCESS ? found : 0);
    return results;
  }

  void choose(const std::string& configuration) {
    if (configuration.empty()) {
      const auto best = suggestions(1);
      if (best.empty()) throw Declined("cuBLASLt has no algorithm for it");
      choice_ = best[0];
      return;
    }
    const cublasStatus_t status = adopt(parse_algorithm(configuration));
    if (status != CUBLAS_STATUS_SUCCESS) throw Declined(lt_.cublasLtGetStatusString(status));
  }

  bool has_ladder() const { return left_.is_row_major && left_.count == 1; }

  void choose_from(const Ladder& ladder) {
    for (const auto& suggestion : suggestions(16)) {
      choice_ = suggestion;
      if (ladder.algorithms.contains(to_text(suggestion.algo))) return;
    }
    lay_out_for(rung_for(left_.rows.value()));
    const auto best = suggestions(1);
    lay_out_for(left_.rows);
    if (best.empty() || adopt(best[0].algo) != CUBLAS_STATUS_SUCCESS) choose("");
  }

  /// Records a call for each rung, and runs none.
  void load(Ladder& ladder, Interval rows) {
    const std::unique_ptr<Queue> queue = gpu_.create_queue();
    const std::shared_ptr<void> memory = gpu_.allocate(256);
    const std::vector<void*> buffers(
        1 + std::max({1, form_.bias ? form_.bias->slot : 0, form_.residual ? form_.residual->slot : 0}),
        memory.get());
    queue->record([&] {
      for (int64_t rung = 0; rung < rung_for(std::min(rows.max, highest_rung));) {
        rung = rung_for(std::clamp(rows.min, rung + 1, highest_rung));
        lay_out_for(rung);
        for (const auto& best : suggestions(1)) {
          choice_ = best;
          if (ladder.algorithms.insert(to_text(best.algo)).second)
            issue(*queue, {buffers, buffers, memory.get()});
        }
      }
    });
    lay_out_for(left_.rows);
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
  void lay_out_for(Dim rows) {
    Matrices a = left_;
    a.rows = rows;
    a_layout_ = layout_of(a, dtype_);
    out_layout_ = layout_of({rows, columns_, columns_, true, a.count, rows * columns_}, form_.output);
  }

  cublasStatus_t adopt(const cublasLtMatmulAlgo_t& algorithm) {
    const cublasStatus_t status = lt_.cublasLtMatmulAlgoCheck(
        lt_.handle, &operation_, &b_layout_, &a_layout_, &out_layout_, &out_layout_, &algorithm, &choice_);
    choice_.algo = algorithm;
    return status;
  }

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

  static uint32_t alignment_of(const Place& place) { return static_cast<uint32_t>(place.alignment(256)); }

  const CublasLt& lt_ = cublas();
  Gpu& gpu_;
  FusedForm form_;
  Place a_, b_;
  bool is_double_, uses_tf32_;
  DType dtype_;
  Matrices left_ = {};
  Dim columns_;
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
    const auto* product = problem.as<MatMulProblem>();
    if (product == nullptr) return "not a matrix product";
    const DType dtype = product->a.dtype;
    if (!is_float(dtype) || is_storage_type(dtype)) return "needs floats";
    if (!as_matrices(product->a) || !as_matrices(product->b))
      return "needs evenly spaced matrices with a contiguous axis";
    const std::optional<FusedForm> form = as_fused_form(product->epilogue, product->result_shape());
    if (!form || form->output != dtype) return "cannot fuse this epilogue";
    // Its GELU is the tanh form, computed with the card's approximate tanh.
    const bool takes_gelu = form->activation == Fn::GeluTanh && problem.fast_math;
    if (form->activation && form->activation != Fn::Relu && !takes_gelu) return "cannot fuse this activation";
    if (dtype == DType::F64 && (form->bias || form->activation)) return "fuses nothing in f64";
    return std::nullopt;
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string& configuration) const override {
    const auto& product = std::get<MatMulProblem>(problem.work);
    const Dim rows = product.a.shape.end()[-2];
    const bool climbs = configuration.empty() && !rows.is_constant() && is_static(product.b.shape);
    const auto ladder = std::make_shared<Ladder>();
    return make_kernel_for_each_size(problem, [=, &gpu = gpu_](const Problem& sized) {
      auto launch = std::make_unique<CublasLaunch>(gpu, *sized.as<MatMulProblem>(), sized.fast_math);
      if (climbs && launch->has_ladder()) {
        std::call_once(ladder->loading, [&] { launch->load(*ladder, rows.bounds()); });
        launch->choose_from(*ladder);
      } else {
        launch->choose(configuration);
      }
      return launch;
    });
  }

  double estimate_ms(const Problem& problem) const override { return library_ms(gpu_.properties(), problem); }

  std::vector<std::string> configurations(const Problem& problem, Effort effort) const override {
    std::vector<std::string> texts;
    try {
      CublasLaunch launch(gpu_, *problem.as<MatMulProblem>(), problem.fast_math);
      for (const auto& result : launch.suggestions(effort == Effort::Tune ? 96 : 6))
        texts.push_back(to_text(result.algo));
    } catch (const Declined&) {
      return {};
    }
    // The first is the default.
    if (!texts.empty()) texts.erase(texts.begin());
    return texts;
  }

  std::string library() const override { return library_version("cuBLASLt", cublas().cublasLtGetVersion()); }

 private:
  Gpu& gpu_;
};

}  // namespace

std::unique_ptr<Solver> make_cublaslt_solver(Gpu& gpu) { return std::make_unique<CublasSolver>(gpu); }

}  // namespace ferrule::cuda

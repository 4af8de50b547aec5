// Convolutions on cuDNN's precompiled engines, as one solver for each family that its notes tell apart.
// A configuration is an engine's number and its knobs: "engine 41 2=13 17=0".
#include <algorithm>
#include <charconv>

#include "base/log.hpp"
#include "target/cuda/solvers/cudnn_graph.hpp"
#include "target/cuda/solvers/solvers.hpp"
#include "tune/families.hpp"
#include "tune/layouts.hpp"

namespace ferrule::cuda {
namespace {

using cudnn::Descriptor;

constexpr int64_t most_suggestions = 64;
constexpr int64_t workspace_limit = int64_t{2} << 30;
/// How many of the library's suggestions a find times.
constexpr size_t likeliest = 12;

Descriptor engine_of(const Descriptor& configuration) {
  return configuration.get_parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
}

std::string to_text(const Descriptor& configuration) {
  std::vector<std::pair<int, int64_t>> knobs;
  for (const Descriptor& knob : configuration.get_parts(
           CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, CUDNN_KNOB_TYPE_COUNTS)) {
    knobs.emplace_back(knob.get<int>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, 1).at(0),
                       knob.get_integer(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE));
  }
  std::ranges::sort(knobs);
  std::string text =
      format("engine {}", engine_of(configuration).get_integer(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
  for (const auto& [type, value] : knobs) text += format(" {}={}", type, value);
  return text;
}

Descriptor parse_configuration(std::string_view text, const Descriptor& graph) {
  const auto number_after = [&](std::string_view lead) {
    int32_t number = 0;
    const auto [end, error] =
        std::from_chars(text.begin() + std::min(lead.size(), text.size()), text.end(), number);
    if (!text.starts_with(lead) || error != std::errc()) throw Declined("not one of cuDNN's configurations");
    text = {end, text.end()};
    return number;
  };
  const Descriptor engine = Descriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR)
                                .set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph)
                                .set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, number_after("engine "))
                                .finalize();
  std::vector<Descriptor> knobs;
  while (!text.empty()) {
    Descriptor& knob = knobs.emplace_back(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
    knob.set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE, number_after(" "));
    knob.set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, number_after("=")).finalize();
  }
  Descriptor configuration(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  configuration.set(CUDNN_ATTR_ENGINECFG_ENGINE, engine);
  if (!knobs.empty()) configuration.set(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs);
  return configuration.finalize();
}

/// What the library says of an engine.
class Notes {
 public:
  explicit Notes(const Descriptor& engine)
      : numerics_(engine.get<cudnnBackendNumericalNote_t>(
            CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, CUDNN_NUMERICAL_NOTE_TYPE_COUNT)),
        behaviour_(engine.get<cudnnBackendBehaviorNote_t>(
            CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT)) {}

  bool has(cudnnBackendNumericalNote_t note) const { return std::ranges::count(numerics_, note) > 0; }
  bool compiles_when_planned() const {
    return std::ranges::count(behaviour_, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0;
  }
  Family family() const {
    return has(CUDNN_NUMERICAL_NOTE_WINOGRAD) ? Family::Winograd
           : has(CUDNN_NUMERICAL_NOTE_FFT)    ? Family::Fft
                                              : Family::ImplicitGemm;
  }

 private:
  std::vector<cudnnBackendNumericalNote_t> numerics_;
  std::vector<cudnnBackendBehaviorNote_t> behaviour_;
};

class CudnnLaunch final : public Launch {
 public:
  CudnnLaunch(const Gpu& gpu, const Problem& problem, Family family)
      : gpu_(gpu),
        graph_(graph_of(gpu, *problem.as<ConvProblem>())),
        family_(family),
        is_f32_(problem.as<ConvProblem>()->x.dtype == DType::F32),
        fast_math_(problem.fast_math) {}

  /// Offers `take` each configuration that may be used, best first by the library's estimate, until it says
  /// true.
  void for_each_suggestion(const std::function<bool(const Descriptor&)>& take) const {
    const auto offer = [&](const std::function<std::vector<Descriptor>()>& list) {
      try {
        return std::ranges::any_of(
            list(), [&](const Descriptor& next) { return !objection(Notes(engine_of(next))) && take(next); });
      } catch (const Declined&) {
        return false;
      }
    };
    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      if (offer([&] { return heuristic(mode); })) return;
    }
    // The heuristics seldom name the other families.
    const int64_t engines =
        family_ == Family::ImplicitGemm
            ? 0
            : graph_.descriptor().get_integer(CUDNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT);
    for (int64_t engine = 0; engine < engines; ++engine) {
      if (offer([&] {
            return std::vector{parse_configuration(format("engine {}", engine), graph_.descriptor())};
          }))
        return;
    }
  }

  void choose(const std::string& configuration) {
    if (!configuration.empty()) return adopt(parse_configuration(configuration, graph_.descriptor()));
    for_each_suggestion([&](const Descriptor& suggestion) {
      try {
        adopt(suggestion);
      } catch (const Declined& reason) {
        log(LogLevel::Trace, "cuDNN {}: {}", to_text(suggestion), reason.what());
      }
      return plan_.has_value();
    });
    if (!plan_) fail<Declined>("cuDNN has no suitable {} engine", name_of(family_));
  }

  void issue(Queue& queue, const Arguments& arguments) const override {
    gpu_.make_current();
    plan_->execute(graph_.variant_pack(arguments), gpu_.native_stream(queue));
  }

  int64_t workspace_bytes() const override { return workspace_bytes_; }
  bool uses_tf32() const override { return uses_tf32_; }
  std::string detail() const override {
    return format("{}, {}", library_version("cuDNN", cudnn::version()), chosen_);
  }

 private:
  static cudnn::ConvGraph graph_of(const Gpu& gpu, const ConvProblem& conv) {
    gpu.make_current();
    return {conv, cudnn::borrow_handle().get()};
  }

  std::vector<Descriptor> heuristic(cudnnBackendHeurMode_t mode) const {
    return Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
        .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_.descriptor())
        .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
        .finalize()
        .get_parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, most_suggestions);
  }

  bool rounds_to_tf32(const Notes& notes) const {
    return is_f32_ && notes.has(CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  }

  std::optional<std::string> objection(const Notes& notes) const {
    if (notes.family() != family_) return "is of another family";
    if (notes.has(CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC)) return "is not deterministic";
    if (notes.has(CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) ||
        notes.has(CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION))
      return "loses precision";
    // Winograd's larger tiles lose a digit or two.
    const bool has_large_tiles = notes.has(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_6x6) ||
                                 notes.has(CUDNN_NUMERICAL_NOTE_WINOGRAD_TILE_13x13);
    if (!fast_math_ && (rounds_to_tf32(notes) || has_large_tiles)) return "needs fast math";
    if (notes.compiles_when_planned()) return "would take seconds to compile";
    return std::nullopt;
  }

  void adopt(const Descriptor& configuration) {
    const Notes notes(engine_of(configuration));
    if (const std::optional<std::string> reason = objection(notes)) throw Declined("the engine " + *reason);
    const std::shared_ptr<cudnnContext> handle = cudnn::borrow_handle();
    const Descriptor plan = Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
                                .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle.get())
                                .set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration)
                                .finalize();
    workspace_bytes_ = plan.get_integer(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
    if (workspace_bytes_ > workspace_limit) throw Declined("the engine needs more than 2 GiB of workspace");
    plan_ = plan;
    uses_tf32_ = rounds_to_tf32(notes);
    chosen_ = to_text(configuration);
  }

  const Gpu& gpu_;
  cudnn::ConvGraph graph_;
  Family family_;
  bool is_f32_, fast_math_;
  bool uses_tf32_ = false;
  int64_t workspace_bytes_ = 0;
  std::string chosen_;
  std::optional<Descriptor> plan_;
};

class CudnnSolver final : public Solver {
 public:
  CudnnSolver(Gpu& gpu, std::string_view name) : gpu_(gpu), entry_(*find_conv_solver(name)) {}

  std::string_view name() const override { return entry_.name; }
  std::string library() const override { return library_version("cuDNN", cudnn::version()); }
  bool is_last_resort(const Problem& problem) const override {
    // It would transpose a channels-first input, which the step before does for nothing.
    const ConvProblem& conv = *problem.as<ConvProblem>();
    return entry_.family != Family::ImplicitGemm || conv.is_depthwise() || !conv.x.is_dense();
  }

  std::optional<std::string> refusal(const Problem& problem) const override {
    const auto* conv = problem.as<ConvProblem>();
    if (conv == nullptr) return "not a convolution";
    const DType dtype = conv->input(0).dtype;
    const DType output = conv->result().dtype;
    // The library accepts int8 into int32, but its engine for that gives wrong sums.
    if (!is_float(dtype) || is_storage_type(dtype) || output != dtype) return "needs one float type";
    if (conv->conv.window.rank() > 3) return "has more than three dimensions";
    if (!has_library_layouts(*conv)) return "needs dense tensors";
    const std::optional<FusedForm> form = as_fused_form(conv->epilogue, conv->result_shape());
    if (!form || form->output != output || form->scale != 1 ||
        form->activation.value_or(Fn::Relu) != Fn::Relu) {
      return "cannot fuse this epilogue";
    }
    if (!form->bias && (form->residual || form->activation)) return "fuses nothing without a bias";
    if (form->bias && conv->direction != Direction::Forward) return "fuses nothing in a backward direction";
    if (entry_.family == Family::Fft && form->bias) return "fuses nothing";
    const Ints& strides = conv->conv.window.strides;
    if (entry_.family != Family::ImplicitGemm && std::ranges::count(strides, 1) != std::ssize(strides))
      return "needs a stride of 1";
    return std::nullopt;
  }

  /// A little behind cuBLASLt on the same product. The other families are for a search to discover.
  double estimate_ms(const Problem& problem) const override {
    const double usual = 1.1 * library_ms(gpu_.properties(), problem);
    return usual * (entry_.family != Family::ImplicitGemm       ? 8
                    : problem.as<ConvProblem>()->is_depthwise() ? 4
                                                                : 1);
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string& configuration) const override {
    return make_kernel_for_each_size(
        problem, [&gpu = gpu_, family = entry_.family, configuration](const Problem& sized) {
          auto launch = std::make_unique<CudnnLaunch>(gpu, sized, family);
          launch->choose(configuration);
          return launch;
        });
  }

  std::vector<std::string> configurations(const Problem& problem, Effort effort) const override {
    std::vector<std::string> texts;
    try {
      CudnnLaunch(gpu_, problem, entry_.family).for_each_suggestion([&](const Descriptor& suggestion) {
        if (std::string text = to_text(suggestion); std::ranges::count(texts, text) == 0)
          texts.push_back(std::move(text));
        return effort != Effort::Tune && texts.size() == likeliest;
      });
    } catch (const Declined&) {
      return {};
    }
    // The first is the default, or does not work.
    if (!texts.empty()) texts.erase(texts.begin());
    return texts;
  }

 private:
  Gpu& gpu_;
  const ConvSolverEntry& entry_;
};

}  // namespace

std::vector<std::unique_ptr<Solver>> make_cudnn_solvers(Gpu& gpu) {
  gpu.make_current();
  cudnn::borrow_handle();
  std::vector<std::unique_ptr<Solver>> solvers;
  for (const std::string_view name : {"ConvImplicitGemmCudnn", "ConvWinogradCudnn", "ConvFftCudnn"}) {
    solvers.push_back(std::make_unique<CudnnSolver>(gpu, name));
  }
  return solvers;
}

}  // namespace ferrule::cuda

// Offers kernels/wgmma_attention.cuh. Lengths and strides are arguments, so a kernel serves all sizes.
#include <algorithm>
#include <map>

#include "base/float_types.hpp"
#include "target/cuda/driver/tensor_map.hpp"
#include "target/cuda/emit/source.hpp"
#include "target/cuda/kernels/wgmma_attention_params.cuh"
#include "target/cuda/solvers/attention_operands.hpp"
#include "target/cuda/solvers/fused_form.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

using device::AttentionShape;
using device::Divisor;

AttentionShape shape_of(const AttentionProblem& problem, int groups) {
  return {static_cast<int>(byte_size(problem.q.dtype)),
          static_cast<int>(problem.q.shape[3].value()),
          static_cast<int>(problem.v.shape[3].value()),
          groups,
          problem.attention.causal,
          problem.attention.zero_masked_rows};
}

/// A third group leaves registers for narrow heads only, and would straddle a causal mask's steps.
int most_groups(const AttentionProblem& problem) {
  const AttentionShape shape = shape_of(problem, 1);
  return shape.is_light() && !shape.is_causal ? 3 : 2;
}

/// More groups share each copy of the keys and overlap better, but leave more of the card and of a block
/// idle.
int best_groups(int most, int64_t heads, int64_t queries, const GpuProperties& gpu) {
  const auto cost = [&](int groups) {
    const int64_t items = heads * ((queries + 64 * groups - 1) / (64 * groups));
    return (items + gpu.multiprocessors - 1) / gpu.multiprocessors * (3 + 2 * groups);
  };
  int best = 1;
  for (int groups = 2; groups <= most; ++groups) best = cost(groups) < cost(best) ? groups : best;
  return best;
}

struct AttentionLaunch final : Launch {
  AttentionLaunch(const Gpu& gpu, std::shared_ptr<const Function> function, AttentionShape shape)
      : gpu(gpu), function(std::move(function)), shape(shape) {}

  void issue(Queue& queue, const Arguments& arguments) const override {
    const auto map_of = [&](int slot) {
      device::TensorMapFields located = fields.at(slot);
      located.address = places[slot].in(arguments.inputs);
      return gpu.encode(located);
    };
    device::WgmmaAttentionParams p = params;
    p.q = map_of(0), p.k = map_of(1), p.v = map_of(2);
    p.bias = places.back().in(arguments.inputs);
    p.out = arguments.outputs[0];
    const int blocks = std::min(p.items, gpu.properties().multiprocessors * (shape.is_light() ? 2 : 1));
    function->launch(queue,
                     {{static_cast<unsigned>(blocks), 1, 1},
                      static_cast<unsigned>(shape.threads()),
                      static_cast<unsigned>(shape.shared_bytes())},
                     std::as_bytes(std::span(&p, 1)));
  }

  bool uses_tf32() const override { return shape.turns_values(); }
  std::string detail() const override { return format("{} x {} tiles", shape.queries(), shape.keys()); }

  const Gpu& gpu;
  std::shared_ptr<const Function> function;
  AttentionShape shape;
  device::WgmmaAttentionParams params = {};
  std::array<device::TensorMapFields, 3> fields = {};
  /// Of q, k, v and the bias, if there is one.
  std::vector<Place> places;
};

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(Gpu& gpu, const AttentionProblem& problem) : gpu_(gpu), problem_(problem) {
    const Dims& q = problem_.q.shape;
    for (int groups = 1; groups <= most_groups(problem_); ++groups) {
      if (is_static(q) && groups != groups_for(evaluate(q))) continue;
      const AttentionShape shape = shape_of(problem_, groups);
      const std::string body =
          format("  WgmmaAttention<{}, {}, AttentionShape{{{}, {}, {}, {}, {}, {}}}>(p).run();\n",
                 name_of(problem_.q.dtype), problem_.bias ? name_of(problem_.bias->dtype) : "void",
                 shape.element_bytes, shape.head_size, shape.value_size, groups, shape.is_causal,
                 shape.zeroes_masked_rows);
      functions_[groups] = gpu.request(assemble({.family = "attention",
                                                 .header = "wgmma_attention.cuh",
                                                 .parameter = ": WgmmaAttentionParams {}",
                                                 .threads = shape.threads(),
                                                 .min_blocks = shape.is_light() ? 2 : 1,
                                                 .body = body}));
    }
  }

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    const Shape q = evaluate(problem_.q.shape, bindings), k = evaluate(problem_.k.shape, bindings);
    const AttentionShape shape = shape_of(problem_, groups_for(q));
    const int64_t query_blocks = (q[2] + shape.queries() - 1) / shape.queries();
    if (std::max({q[0] * q[1] * query_blocks, q[2], k[2]}) >= 1 << 30) throw Declined("an axis is too long");

    auto launch = std::make_unique<AttentionLaunch>(gpu_, functions_.at(shape.groups), shape);
    const auto add_place = [&](const View& view) {
      launch->places.push_back(
          Place::of(static_cast<int>(launch->places.size()), view.dtype, view.offset.evaluate(bindings)));
    };
    for (const View* view : {&problem_.q, &problem_.k, &problem_.v}) {
      const Ints sizes = evaluate(view->shape, bindings), strides = evaluate(view->strides, bindings);
      device::TensorMapFields& fields = launch->fields.at(launch->places.size());
      const int bytes = shape.element_bytes;
      fields = {.element_bytes = bytes,
                .rounds_to_tf32 = shape.turns_values(),
                .rank = 4,
                .sizes = {sizes[3], sizes[2], sizes[1], sizes[0]},
                .strides = {bytes, bytes * strides[2], bytes * strides[1], bytes * strides[0]},
                .rows = view == &problem_.q ? shape.queries() : shape.keys()};
      if (!can_encode(fields)) throw Declined("the copy engine cannot follow these strides");
      add_place(*view);
    }
    const Ints bias_strides = problem_.bias ? evaluate(problem_.bias->strides, bindings) : Ints(2);
    if (problem_.bias) add_place(*problem_.bias);
    launch->params = {.bias_batch = bias_strides[0],
                      .bias_head = bias_strides[1],
                      .items = static_cast<int>(q[0] * q[1] * query_blocks),
                      .queries = static_cast<int>(q[2]),
                      .keys = static_cast<int>(k[2]),
                      .query_blocks = Divisor::of(query_blocks),
                      .heads = Divisor::of(q[1]),
                      .heads_for_each_key_head = Divisor::of(q[1] / k[1]),
                      .scale = static_cast<float>(problem_.attention.scale)};
    return launch;
  }

 private:
  int groups_for(const Shape& q) const {
    return best_groups(most_groups(problem_), q[0] * q[1], q[2], gpu_.properties());
  }

  Gpu& gpu_;
  AttentionProblem problem_;
  /// By the number of groups.
  std::map<int, std::shared_ptr<const Function>> functions_;
};

class AttentionSolver final : public Solver {
 public:
  explicit AttentionSolver(Gpu& gpu) : gpu_(gpu) {}

  std::string_view name() const override { return "wgmma_attention"; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    const auto* work = problem.as<AttentionProblem>();
    if (work == nullptr) return "not attention";
    if (!is_activation_type(work->q.dtype)) return "needs f32, f16 or bf16";
    if (!problem.fast_math) return "needs fast math, since it rounds the softmax";
    if (work->q.dtype == DType::F32 && !known_le(max(work->q.shape[3], work->v.shape[3]), 64))
      return "needs a head size up to 64 for TF32";
    if (work->bias && !is_by_key(*work->bias)) return "needs a bias that is the same for all queries";
    if (!(work->attention.scale > 1e-6 && work->attention.scale <= 1)) return "needs a scale between 0 and 1";
    return objection_to_operands(*work);
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string&) const override {
    return std::make_unique<AttentionKernel>(gpu_, *problem.as<AttentionProblem>());
  }

 private:
  Gpu& gpu_;
};

}  // namespace

std::unique_ptr<Solver> make_wgmma_attention_solver(Gpu& gpu) {
  return std::make_unique<AttentionSolver>(gpu);
}

}  // namespace ferrule::cuda

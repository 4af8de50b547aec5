// Divides the work of kernels/cached_attention.cuh among blocks.
#include "ops/cached_attention.hpp"

#include <algorithm>
#include <bit>

#include "base/float_types.hpp"
#include "target/cuda/emit/source.hpp"
#include "target/cuda/solvers/operator_solver.hpp"
#include "target/cuda/solvers/own_launch.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

constexpr int threads = 128;

struct Division {
  Division(const PlainProblem& problem, const GpuProperties& gpu)
      : heads(problem.outputs[0].shape[1].value()),
        key_heads(problem.inputs[1].shape[1].value()),
        size(problem.inputs[1].shape[3].value()) {
    // Each sharer takes about 20 registers, and a larger cluster than this is not portable.
    const int64_t most_sharers = 4, most_splits = 8;
    // Queries that share a block share their reads of the cache, but filling the card comes first.
    const int64_t queries = typical(problem.inputs[1].shape[0]) * heads;
    sharers = std::clamp<int64_t>(queries / gpu.multiprocessors, 1, most_sharers);
    while (heads / key_heads % sharers != 0) --sharers;
    const int64_t idle =
        gpu.architecture >= 90 ? gpu.multiprocessors * sharers / std::max<int64_t>(queries, 1) : 1;
    splits = static_cast<int64_t>(std::bit_floor<uint64_t>(std::clamp<int64_t>(idle, 1, most_splits)));
  }

  /// The totals of each warp, and of the block.
  int64_t shared_bytes() const { return (threads / 32 + 1) * sharers * (size + 2) * int64_t{sizeof(float)}; }

  int64_t heads, key_heads, size, sharers, splits;
};

class CachedAttentionLaunch final : public Launch {
 public:
  CachedAttentionLaunch(OwnLaunch kernel, int64_t cache_bytes)
      : kernel_(std::move(kernel)), cache_bytes_(cache_bytes) {}

  void issue(Queue& queue, const Arguments& arguments) const override {
    for (const int i : {1, 2}) {
      if (arguments.outputs[i] != arguments.inputs[i])
        queue.copy(arguments.outputs[i], arguments.inputs[i], cache_bytes_);
    }
    kernel_.issue(queue, arguments);
  }
  std::string detail() const override { return kernel_.description; }

 private:
  OwnLaunch kernel_;
  int64_t cache_bytes_;
};

class CachedAttentionKernel final : public Kernel {
 public:
  CachedAttentionKernel(Gpu& gpu, const PlainProblem& problem)
      : op_(*problem.op.as<CachedAttention>()),
        cache_(problem.inputs[1]),
        last_operand_(static_cast<int>(problem.inputs.size()) - 1),
        division_(problem, gpu.properties()) {
    const int64_t bias_heads =
        problem.inputs.size() > op_.bias_operand() ? problem.inputs.back().shape[1].value() : 0;
    const std::string_view type = name_of(cache_.dtype);
    const std::string body =
        format("  CachedAttention<{}, {}, {}, {}, {}, {}, {}, {}, {}, {}>(p).run();\n", type, threads,
               division_.heads, division_.key_heads, division_.size, division_.sharers, division_.splits,
               bias_heads, op_.rotary, op_.zero_masked_rows);
    function_ = gpu.request(assemble({.family = "cached_attention",
                                      .header = "cached_attention.cuh",
                                      .parameter = format(": CachedAttentionParams<{}> {{}}", type),
                                      .threads = threads,
                                      .min_blocks = division_.sharers == 1 ? 768 / threads : 1,
                                      .body = body}));
  }

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    const Shape shape = evaluate(cache_.shape, bindings);
    if (shape[2] == 0 || shape[2] >= 1 << 30) fail<RunError>("a cache takes from 1 to 2^30 - 1 tokens");
    OwnLaunch kernel(function_, shape[0] * division_.heads / division_.sharers * division_.splits, threads,
                     static_cast<int>(division_.shared_bytes()));
    kernel.shape.cluster = division_.splits;
    kernel.words = {Word::input(0),
                    Word::input(1),
                    Word::input(2),
                    Word::input(3),
                    Word::input(op_.rotary ? 4 : 0),
                    Word::input(last_operand_),
                    Word::output(0),
                    Word::output(1),
                    Word::output(2),
                    Word::fault(),
                    Word::number(shape[2]),
                    Word::number(std::bit_cast<int64_t>(op_.scale))};
    kernel.description = format("{} queries in clusters of {}", division_.sharers, division_.splits);
    return std::make_unique<CachedAttentionLaunch>(std::move(kernel),
                                                   byte_size(cache_.dtype, element_count(shape)));
  }

 private:
  CachedAttention op_;
  Type cache_;
  int last_operand_;
  Division division_;
  std::shared_ptr<const Function> function_;
};

class CachedAttentionSolver final : public OperatorSolver<CachedAttention, CachedAttentionKernel> {
 public:
  using OperatorSolver::OperatorSolver;

  std::optional<std::string> refusal(const Problem& problem) const override {
    if (auto reason = OperatorSolver::refusal(problem)) return reason;
    const auto* plain = problem.as<PlainProblem>();
    const Type& heads = plain->inputs[0];
    if (!is_activation_type(heads.dtype)) return "not f32 or 16 bits";
    if (!is_static({heads.shape[1], heads.shape[2], plain->inputs[1].shape[1]})) return "needs static heads";
    // A lane holds 16 bytes, which must all lie in one half of a head that turns.
    const int64_t bytes = byte_size(heads.dtype, heads.shape[2].value());
    if (bytes == 0 || bytes > 512 || bytes % (plain->op.as<CachedAttention>()->rotary ? 32 : 16) != 0)
      return "needs a head that the lanes of a warp can hold";
    return std::nullopt;
  }
};

}  // namespace

std::unique_ptr<Solver> make_cached_attention_solver(Gpu& gpu) {
  return std::make_unique<CachedAttentionSolver>(gpu);
}

}  // namespace ferrule::cuda

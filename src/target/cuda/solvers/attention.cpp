// Chooses the tiles of kernels/attention.cuh. Lengths and strides are arguments, so one kernel serves all
// sizes.
#include <algorithm>
#include <bit>

#include "target/cuda/emit/source.hpp"
#include "target/cuda/solvers/attention_operands.hpp"
#include "target/cuda/solvers/own_launch.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

constexpr int threads = 128;

struct Tiles {
  int strips = 1;
  int keys = 64;
  int shared_bytes = 0;

  int block_queries() const { return 64 * strips; }
};

/// The largest tiles that fit, if any do.
std::optional<Tiles> choose_tiles(const AttentionProblem& problem, const GpuProperties& gpu) {
  const int64_t value_size = problem.v.shape[3].value();
  const int64_t key_bytes = (byte_size(problem.q.dtype, problem.q.shape[3].value()) + 31) / 32 * 32;
  const int64_t pitch = std::max(key_bytes, byte_size(problem.v.dtype, (value_size + 15) / 16 * 16)) + 16;
  // Two strips halve the reads of shared memory, which pays once the blocks still fill the card twice over.
  const int64_t large_blocks =
      typical(problem.q.shape[0] * problem.q.shape[1] * floor_div(problem.q.shape[2] + 32, 128));
  Tiles tiles = {.strips = pitch <= 144 && large_blocks >= 2 * gpu.multiprocessors ? 2 : 1};
  for (tiles.keys = value_size > 128 ? 32 : 64; tiles.keys >= 16; tiles.keys /= 2) {
    tiles.shared_bytes = static_cast<int>((tiles.block_queries() + 4 * tiles.keys) * pitch);
    if (tiles.shared_bytes <= gpu.shared_bytes_per_block) return tiles;
  }
  return std::nullopt;
}

class AttentionKernel final : public Kernel {
 public:
  AttentionKernel(Gpu& gpu, const AttentionProblem& problem, bool is_strict)
      : problem_(problem), tiles_(choose_tiles(problem, gpu.properties()).value()) {
    const std::optional<View>& bias = problem.bias;
    const std::string_view form = !bias ? "None" : is_by_key(*bias) ? "ByKey" : "Full";
    const std::string body =
        format("  FlashAttention<{}, {}, BiasForm::{}, {}, {}, {}, {}, {}, {}, {}>(p).run();\n",
               name_of(problem.q.dtype), name_of(bias ? bias->dtype : DType::F32), form,
               problem.q.shape[3].value(), problem.v.shape[3].value(), tiles_.strips, tiles_.keys,
               problem.attention.causal, problem.attention.zero_masked_rows, is_strict);
    function_ = gpu.request(assemble({.family = "attention",
                                      .header = "attention.cuh",
                                      .parameter = ": AttentionParams {}",
                                      .threads = threads,
                                      .body = body}));
  }

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    const Shape q = evaluate(problem_.q.shape, bindings);
    const Shape k = evaluate(problem_.k.shape, bindings);
    if (std::max(q[2], k[2]) >= 1 << 30) fail<RunError>("attention takes fewer than 2^30 queries and keys");
    const int64_t blocks = q[0] * q[1] * ceil_div(q[2], tiles_.block_queries()).value();
    auto launch = std::make_unique<OwnLaunch>(function_, blocks, threads, tiles_.shared_bytes);

    const auto add_operand = [&](int slot, const View& view) {
      launch->words.push_back(Word::input(slot, view.offset.evaluate(bindings) * byte_size(view.dtype)));
      for (const int64_t stride : evaluate(view.strides, bindings))
        launch->words.push_back(Word::number(stride));
    };
    add_operand(0, problem_.q);
    add_operand(1, problem_.k);
    add_operand(2, problem_.v);
    add_operand(problem_.bias ? 3 : 0, problem_.bias.value_or(problem_.q));
    launch->words.push_back(Word::output(0));
    for (const int64_t number :
         {q[1], q[1] / k[1], q[2], k[2], std::bit_cast<int64_t>(problem_.attention.scale)}) {
      launch->words.push_back(Word::number(number));
    }
    launch->rounds_to_tf32 = problem_.q.dtype == DType::F32;
    launch->description = format("{} x {} tiles", tiles_.block_queries(), tiles_.keys);
    return launch;
  }

 private:
  AttentionProblem problem_;
  Tiles tiles_;
  std::shared_ptr<const Function> function_;
};

class AttentionSolver final : public Solver {
 public:
  explicit AttentionSolver(Gpu& gpu) : gpu_(gpu) {}

  std::string_view name() const override { return "flash_attention"; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    const auto* work = problem.as<AttentionProblem>();
    if (work == nullptr) return "not attention";
    const DType dtype = work->q.dtype;
    if (!is_narrow_float(dtype) && !(dtype == DType::F32 && problem.fast_math))
      return "needs 16 bits, or TF32 allowed";
    if (std::optional<std::string> objection = objection_to_operands(*work)) return objection;
    if (!work->bias && !(static_cast<float>(work->attention.scale) > 0)) return "needs a positive scale";
    if (!choose_tiles(*work, gpu_.properties())) return "needs more shared memory than this card has";
    return std::nullopt;
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string&) const override {
    return std::make_unique<AttentionKernel>(gpu_, *problem.as<AttentionProblem>(), !problem.fast_math);
  }

 private:
  Gpu& gpu_;
};

}  // namespace

std::unique_ptr<Solver> make_attention_solver(Gpu& gpu) { return std::make_unique<AttentionSolver>(gpu); }

}  // namespace ferrule::cuda

// Offers kernels/matvec.cuh, for up to 8 rows of 16 bits.
#include <algorithm>
#include <bit>

#include "target/cuda/emit/source.hpp"
#include "target/cuda/gemm/fused.hpp"
#include "target/cuda/gemm/packing.hpp"
#include "target/cuda/kernels/matvec_params.cuh"
#include "target/cuda/solvers/solvers.hpp"
#include "target/cuda/streamed/packing.hpp"

namespace ferrule::cuda::streamed {
namespace {

using gemm::Unsuited;
using Shape = device::MatVecShape;

constexpr int threads = 32 * Shape::warps;

const Problem* without_prologue(const Problem& problem) {
  const auto* prepared = problem.as<PreparedProductProblem>();
  return prepared != nullptr ? &*prepared->product : &problem;
}

/// A problem as the kernel sees it. All its sizes are static.
struct Work {
  /// Throws Unsuited.
  Work(const Problem& whole, const GpuProperties& gpu) {
    const Problem& problem = *without_prologue(whole);
    const Weights weights(problem);
    x = product_in(problem)->a;
    coding = weights.coding.value_or(WeightFormat());
    shape = {weights.form, static_cast<int>(weights.parts), static_cast<int>(x.shape[0].value()),
             static_cast<int>(weights.chunks())};
    int64_t tiles = weights.tiles();
    if (weights.coding) {
      packing = weights.packing();
    } else {
      const gemm::Sizes sizes = gemm::typical_sizes(gemm::geometry_of(problem));
      packing = gemm::pack_weights(sizes, 1), tiles = gemm::packed_columns(sizes) / 16;
    }
    if (tiles * gpu.multiprocessors >= 1 << 30 || weights.chunks() >= 1 << 12)
      throw Unsuited{"has too many weights"};
    params = {.x_pitch = x.strides[0].value(),
              .depth = static_cast<int>(weights.depth),
              .columns = static_cast<int>(weights.columns),
              .units = static_cast<int>(tiles / shape.unit_tiles()),
              .blocks = device::Divisor::of(gpu.multiprocessors)};
    epilogue = gemm::describe_fused(product_in(problem)->epilogue, weights.columns, 4, 0, problem.fast_math);
    if (const auto* prepared = whole.as<PreparedProductProblem>()) {
      describe_prologue(prepared->prologue, problem.fast_math);
    } else if (weights.depth % 8 != 0 || !known_multiple(x.offset, 8) || !known_multiple(x.strides[0], 8)) {
      throw Unsuited{"needs rows aligned to 16 bytes"};
    }
    divide_shared_memory(gpu);
  }

  void describe_prologue(const Region& region, bool fast_math) {
    constexpr int most_lanes = 32;
    shape.made_lanes =
        static_cast<int>(std::bit_ceil<uint64_t>(std::max<int64_t>(divide_up(params.depth, threads), 8)));
    if (shape.made_lanes > most_lanes) throw Unsuited{"its row is too long for a prologue"};
    prologue = gemm::describe_fused(region, params.depth, shape.made_lanes,
                                    static_cast<int>(epilogue.loads.size()), fast_math);
  }

  /// Products that widen and narrow take turns in a decoder. The first kind takes over half of a
  /// multiprocessor's shared memory, and the second over half of its registers. So two blocks of one kernel
  /// never share it, but one of each kind does, with a small kernel such as attention.
  bool widens() const { return int64_t{params.columns} * shape.parts > params.depth; }
  int registers() const { return !widens() ? 136 : shape.made_lanes > 16 ? 120 : 80; }

  void divide_shared_memory(const GpuProperties& gpu) {
    shared_bytes = (gpu.shared_bytes_per_block / 2 + (widens() ? 1 << 10 : -(10 << 10))) / 128 * 128;
    params.sums_start =
        shared_bytes - shape.sums_bytes(static_cast<int>(divide_up(params.units, params.blocks.value)));
    params.stages = std::min((params.sums_start - shape.rings_start()) / (Shape::warps * shape.piece_bytes()),
                             Shape::most_stages);
    if (params.stages < 2) throw Unsuited{"its rows are too long for shared memory"};
  }

  KernelSource source() const {
    SourceWriter out;
    const auto [bits, group, scale_bytes, zero_bytes] = shape.weights;
    if (prologue) out.line("struct Prologue {}", prologue->text);
    out.line("struct Epilogue {}", epilogue.text);
    out.line("constexpr MatVecShape shape = {{{{{}, {}, {}, {}}}, {}, {}, {}, {}}};", bits, group,
             scale_bytes, zero_bytes, shape.parts, shape.rows, shape.chunks, shape.made_lanes);
    // The compiler gives a kernel its whole limit only if it asks for it.
    if (!widens()) out.line("raise_registers<{}>();", registers());
    out.line("MatVec<{}, {}, {}, shape, {}, Epilogue, {}>(p).run();", name_of(x.dtype), name_of(coding.scale),
             name_of(coding.zero), prologue ? "Prologue" : "void", epilogue.store.lanes_text());
    return assemble({.family = "matvec",
                     .header = "matvec.cuh",
                     .parameter = ": MatVecParams {}",
                     .threads = threads,
                     .registers = registers(),
                     .body = out.text()});
  }

  View x;
  WeightFormat coding;
  Packing packing;
  Shape shape = {};
  device::MatVecParams params = {};
  int shared_bytes = 0;
  gemm::Fused epilogue;
  std::optional<gemm::Fused> prologue;
};

class MatVecLaunch final : public Launch {
 public:
  MatVecLaunch(std::shared_ptr<const Work> work, std::shared_ptr<const Function> function,
               const Bindings& bindings)
      : work_(std::move(work)),
        function_(std::move(function)),
        x_(Place::of(0, work_->x.dtype, work_->x.offset.evaluate(bindings))),
        out_(work_->epilogue.store.place(bindings)),
        out_pitch_(work_->epilogue.store.pitch.evaluate(bindings)) {
    operands_.add(work_->epilogue, bindings);
    if (work_->prologue) operands_.add(*work_->prologue, bindings);
  }

  void issue(Queue& queue, const Arguments& arguments) const override {
    device::MatVecParams p = work_->params;
    p.x = x_.in(arguments.inputs);
    p.weights = static_cast<const char*>(arguments.inputs[1]);
    p.out = out_.in(arguments.outputs), p.out_pitch = out_pitch_;
    operands_.fill(p.operands, arguments.inputs);
    function_->launch(
        queue,
        {{static_cast<unsigned>(p.blocks.value), 1, 1}, threads, static_cast<unsigned>(work_->shared_bytes)},
        std::as_bytes(std::span(&p, 1)));
  }

  std::optional<Packing> packing(int input) const override {
    return input == 1 ? std::optional(work_->packing) : std::nullopt;
  }
  std::string detail() const override { return format("{} stages", work_->params.stages); }

 private:
  std::shared_ptr<const Work> work_;
  std::shared_ptr<const Function> function_;
  Place x_, out_;
  int64_t out_pitch_;
  gemm::BoundOperands operands_;
};

class MatVecKernel final : public Kernel {
 public:
  MatVecKernel(Gpu& gpu, const Problem& problem)
      : work_(std::make_shared<Work>(problem, gpu.properties())), function_(gpu.request(work_->source())) {}

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    return std::make_unique<MatVecLaunch>(work_, function_, bindings);
  }

 private:
  std::shared_ptr<const Work> work_;
  std::shared_ptr<const Function> function_;
};

class MatVecSolver final : public Solver {
 public:
  explicit MatVecSolver(Gpu& gpu) : gpu_(gpu) {}

  std::string_view name() const override { return "matvec"; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    if (const auto objection = objection_to_operands(*without_prologue(problem))) return objection;
    const View& x = product_in(*without_prologue(problem))->a;
    if (!is_narrow_float(x.dtype)) return "needs 16 bits";
    if (!is_static(x.shape) || !is_static(x.strides) || x.shape[0] == 0 ||
        known_lt(Shape::most_rows, x.shape[0]))
      return "needs a static number of rows up to 8";
    return gemm::why_unsuited([&] { const Work work(problem, gpu_.properties()); });
  }

  /// Its weights start to arrive while the kernel before still runs.
  double estimate_ms(const Problem& problem) const override {
    return 0.0015 + byte_count(*without_prologue(problem)) / roofline_of(gpu_.properties()).bytes_per_ms;
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string& configuration) const override {
    if (!configuration.empty())
      fail<Declined>("{} is no configuration for this problem", quote(configuration));
    return std::make_unique<MatVecKernel>(gpu_, problem);
  }

 private:
  Gpu& gpu_;
};

}  // namespace
}  // namespace ferrule::cuda::streamed

std::unique_ptr<ferrule::Solver> ferrule::cuda::make_matvec_solver(Gpu& gpu) {
  return std::make_unique<streamed::MatVecSolver>(gpu);
}

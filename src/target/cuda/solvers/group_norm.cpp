// Offers kernels/group_norm.cuh. Times are in nanoseconds, and the constants are an H100's.
#include <algorithm>
#include <cmath>

#include "base/divide_up.hpp"
#include "target/cuda/emit/source.hpp"
#include "target/cuda/gemm/fused.hpp"
#include "target/cuda/kernels/group_norm_params.cuh"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

using Shape = device::GroupNormShape;

/// Blocks on one multiprocessor, at 64 registers a thread.
constexpr int most_resident = 4;

/// Blocks that share a multiprocessor take turns at loading, summing and storing.
double estimate_ns(const Shape& shape, int64_t images, const GpuProperties& gpu) {
  const auto on_busiest =
      static_cast<double>(divide_up(images * shape.slabs() * shape.blocks, gpu.multiprocessors));
  const int resident =
      std::clamp(gpu.shared_bytes_per_block / (shape.shared_bytes() + 1024), 1, most_resident);
  // Short runs waste a part of each cache line, and stores of half a sector cost more.
  const double run_bytes = 16 * (shape.vectors + 1 + shape.vectors % 2 * 2);
  const double moving = on_busiest * shape.steps() * shape.pixels_at_once() * 2 * run_bytes / 28;
  const double life = (shape.blocks > 1 ? 3500 : 2500) + 300.0 * shape.steps();
  return std::hypot(moving, std::ceil(on_busiest / resident) * life);
}

/// A problem as the kernel sees it.
struct Work {
  /// Throws Unsuited.
  Work(const Problem& problem, const GpuProperties& gpu) : norm(*problem.as<GroupNormProblem>()) {
    constexpr int64_t most_pixels = 1 << 17, most_channels = 1 << 16;
    const View& x = norm.x;
    if (!is_narrow_float(x.dtype) && x.dtype != DType::F32) throw gemm::Unsuited{"needs 16 or 32 bits"};
    const int64_t pixels = x.shape[1].constant().value_or(0), channels = x.shape[2].constant().value_or(0);
    if (pixels < 1 || pixels > most_pixels || channels < 1 || channels > most_channels)
      throw gemm::Unsuited{"needs an image of a static size"};
    if (x.shape[0].is_constant() && x.shape[0].value() * pixels > INT32_MAX)
      throw gemm::Unsuited{"has too many pixels"};
    const int lanes = 16 / static_cast<int>(byte_size(x.dtype));
    epilogue = gemm::describe_fused(norm.epilogue, channels, lanes, 0, problem.fast_math);
    const auto is_aligned = [&](Dim size) { return known_multiple(size, lanes); };
    if (epilogue.store.lanes != gemm::Access::Lanes::Aligned || x.strides[2] != 1 ||
        !std::ranges::all_of(Dims{x.offset, x.strides[0], x.strides[1]}, is_aligned))
      throw gemm::Unsuited{"needs whole vectors of channels"};
    choose({static_cast<int>(pixels), static_cast<int>(channels), static_cast<int>(norm.members), lanes},
           gpu);
  }

  void choose(Shape trial, const GpuProperties& gpu) {
    constexpr int most_vectors = 32, largest_cluster = 8;
    double best = HUGE_VAL;
    for (trial.vectors = 1; trial.vectors <= most_vectors; ++trial.vectors) {
      if (trial.slab_channels() % trial.members != 0 || trial.channels % trial.slab_channels() != 0) continue;
      for (trial.blocks = 1; trial.blocks <= largest_cluster; trial.blocks *= 2) {
        const double ns = estimate_ns(trial, typical(norm.x.shape[0]), gpu);
        if (ns < best && trial.shared_bytes() <= gpu.shared_bytes_per_block) best = ns, shape = trial;
      }
    }
    if (best == HUGE_VAL) throw gemm::Unsuited{"its groups do not fit a cluster's shared memory"};
  }

  KernelSource source() const {
    SourceWriter out;
    out.line("struct Epilogue {}", epilogue.text);
    out.line("GroupNorm<{}, {}, GroupNormShape{{{}, {}, {}, {}, {}, {}}}, Epilogue>(p).run();",
             name_of(norm.x.dtype), name_of(epilogue.store.dtype), shape.pixels, shape.channels,
             shape.members, shape.lanes, shape.vectors, shape.blocks);
    return assemble({.family = "group_norm",
                     .header = "group_norm.cuh",
                     .parameter = ": GroupNormParams {}",
                     .threads = Shape::threads,
                     .min_blocks = most_resident,
                     .body = out.text()});
  }

  GroupNormProblem norm;
  gemm::Fused epilogue;
  Shape shape = {};
};

class GroupNormLaunch final : public Launch {
 public:
  GroupNormLaunch(const Work& work, std::shared_ptr<const Function> function, const Bindings& bindings)
      : shape_(work.shape),
        function_(std::move(function)),
        images_(work.norm.x.shape[0].evaluate(bindings)),
        x_(Place::of(0, work.norm.x.dtype, work.norm.x.offset.evaluate(bindings))),
        out_(work.epilogue.store.place(bindings)),
        params_{.image_pitch = work.norm.x.strides[0].evaluate(bindings),
                .pixel_pitch = work.norm.x.strides[1].evaluate(bindings),
                .out_pitch = work.epilogue.store.pitch.evaluate(bindings),
                .epsilon = static_cast<float>(work.norm.epsilon)} {
    if (images_ * std::max(shape_.pixels, shape_.slabs() * shape_.blocks) > INT32_MAX)
      throw Declined("has too many pixels");
    operands_.add(work.epilogue, bindings);
  }

  void issue(Queue& queue, const Arguments& arguments) const override {
    device::GroupNormParams p = params_;
    p.x = x_.in(arguments.inputs);
    p.out = out_.in(arguments.outputs);
    p.overlap = static_cast<int>(arguments.overlap);
    operands_.fill(p.operands, arguments.inputs);
    const LaunchShape shape = {
        .grid = {static_cast<unsigned>(images_ * shape_.slabs() * shape_.blocks), 1, 1},
        .threads = Shape::threads,
        .shared_bytes = static_cast<unsigned>(shape_.shared_bytes()),
        .cluster = static_cast<unsigned>(shape_.blocks)};
    function_->launch(queue, shape, std::as_bytes(std::span(&p, 1)));
  }

  bool can_overlap() const override { return true; }
  std::string detail() const override {
    return format("slabs of {} channels in {} blocks", shape_.slab_channels(), shape_.blocks);
  }

 private:
  Shape shape_;
  std::shared_ptr<const Function> function_;
  int64_t images_;
  Place x_, out_;
  device::GroupNormParams params_;
  gemm::BoundOperands operands_;
};

class GroupNormKernel final : public Kernel {
 public:
  GroupNormKernel(Gpu& gpu, const Problem& problem)
      : work_(problem, gpu.properties()), function_(gpu.request(work_.source())) {}

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    return std::make_unique<GroupNormLaunch>(work_, function_, bindings);
  }

 private:
  Work work_;
  std::shared_ptr<const Function> function_;
};

class GroupNormSolver final : public Solver {
 public:
  explicit GroupNormSolver(Gpu& gpu) : gpu_(gpu) {}

  std::string_view name() const override { return "group_norm"; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    if (!problem.as<GroupNormProblem>()) return "not a group norm";
    return gemm::why_unsuited([&] { const Work work(problem, gpu_.properties()); });
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string&) const override {
    return std::make_unique<GroupNormKernel>(gpu_, problem);
  }

 private:
  Gpu& gpu_;
};

}  // namespace

std::unique_ptr<Solver> make_group_norm_solver(Gpu& gpu) { return std::make_unique<GroupNormSolver>(gpu); }

}  // namespace ferrule::cuda

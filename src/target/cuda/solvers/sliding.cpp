// Offers kernels/sliding.cuh. Times are in nanoseconds, and the constants are an H100's.
#include <algorithm>
#include <cmath>

#include "base/divide_up.hpp"
#include "target/cuda/emit/source.hpp"
#include "target/cuda/gemm/fused.hpp"
#include "target/cuda/gemm/packing.hpp"
#include "target/cuda/kernels/sliding_params.cuh"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

using device::Divisor;
using device::SlidingShape;

std::string to_string(const SlidingShape& shape) {
  return format("{} wide, {} stages", shape.width, shape.stages);
}

/// A problem as the kernel sees it.
struct Work {
  /// Throws Unsuited.
  explicit Work(const Problem& problem)
      : geometry(gemm::of_depthwise(*problem.as<ConvProblem>())),
        lanes(4 / static_cast<int>(byte_size(geometry.dtype))),
        epilogue(gemm::describe_fused(problem.as<ConvProblem>()->epilogue, geometry.groups, lanes, 0,
                                      problem.fast_math)) {
    if (geometry.groups % geometry.alignment() != 0 || epilogue.store.lanes != gemm::Access::Lanes::Aligned)
      throw gemm::Unsuited{"needs whole vectors of channels"};
    if (geometry.x.stride > std::min<int64_t>(geometry.x.taps, 2) ||
        geometry.y.stride > std::min<int64_t>(geometry.y.taps, 2))
      throw gemm::Unsuited{"needs strides of 1 or 2 that skip no pixel"};
  }

  int registers(const SlidingShape& s) const {
    return 40 + lanes * (s.taps_x * s.taps_y + s.open_lines() * s.width) +
           static_cast<int>(epilogue.loaded_bytes()) * s.width;
  }
  /// On one multiprocessor.
  int blocks(const SlidingShape& s) const {
    return std::clamp(std::min(512 / registers(s), (74 << 10) / (SlidingShape::warps * s.stage_bytes())), 2,
                      5);
  }

  std::vector<SlidingShape> shapes(const GpuProperties& gpu) const {
    std::vector<SlidingShape> all;
    for (const int width : {14, 11, 8, 7, 4, 2}) {
      const auto number = [](int64_t n) { return static_cast<int>(n); };
      SlidingShape s = {number(geometry.x.taps), number(geometry.y.taps), number(geometry.x.stride),
                        number(geometry.y.stride), width};
      const int room = gpu.shared_bytes_per_block / blocks(s) - 1024;
      s.stages = std::min(room / (SlidingShape::warps * s.stage_bytes()), 4);
      if (registers(s) <= 224 && s.stages >= 3) all.push_back(s);
    }
    return all;
  }

  gemm::Geometry<Dim> geometry;
  int lanes;
  gemm::Fused epilogue;
};

/// A shape at some sizes.
struct Division {
  /// Bands fill the card, but each starts with lines that finish no result.
  Division(const Work& work, const SlidingShape& shape, const gemm::Sizes& sizes, const GpuProperties& gpu)
      : chunks(divide_up(byte_size(sizes.dtype, sizes.groups), device::row_bytes)),
        strips(divide_up(sizes.x.results, shape.width)) {
    const double instructions =
        50 + shape.stride_y * shape.pixels() * (work.lanes + 1.5) +
        shape.width * (4 + work.lanes * (shape.taps_x * shape.taps_y + work.epilogue.cost));
    const auto stored =
        static_cast<double>(byte_size(work.epilogue.store.dtype, sizes.rows() * sizes.groups));
    const auto read = static_cast<double>(
        byte_size(sizes.dtype, sizes.images * sizes.y.size * sizes.x.size * sizes.groups));
    for (int64_t wanted = 1; wanted <= sizes.y.results; wanted += 1 + wanted / 4) {
      const int64_t lines = divide_up(sizes.y.results, wanted), count = divide_up(sizes.y.results, lines);
      const auto turns = static_cast<double>(lines + shape.open_lines() - 1);
      const auto blocks =
          static_cast<double>(divide_up(sizes.images * count * strips * chunks, SlidingShape::warps));
      const double on_busiest = std::ceil(blocks / gpu.multiprocessors),
                   waves = std::ceil(on_busiest / work.blocks(shape));
      const double issuing = std::max(0.7 * on_busiest, 1.2 * waves) * turns * instructions;
      // Towards the end too few blocks are left to keep memory busy, for a part of a block's life.
      const double moving = (stored + read * (1 + 0.3 * (turns / static_cast<double>(lines) - 1))) /
                            (22.0 * gpu.multiprocessors) * (1 + 0.6 / waves);
      const double copying = on_busiest * turns * SlidingShape::warps * shape.stage_bytes() / 40;
      const double time =
          2500 +
          std::pow(std::pow(issuing + 600 * waves, 4) + std::pow(moving, 4) + std::pow(copying, 4), 0.25);
      if (time < ns) ns = time, bands = count, band_lines = lines;
    }
  }

  int64_t chunks, strips, bands = 1, band_lines = 1;
  double ns = HUGE_VAL;
};

class SlidingLaunch final : public Launch {
 public:
  SlidingLaunch(const Work& work, const SlidingShape& shape, std::shared_ptr<const Function> function,
                const GpuProperties& gpu, const Bindings& bindings)
      : shape_(shape),
        function_(std::move(function)),
        sizes_(sizes_of(work.geometry, [&](Dim size) { return size.evaluate(bindings); })),
        out_(work.epilogue.store.place(bindings)) {
    const Division division(work, shape, sizes_, gpu);
    const int64_t items = sizes_.images * division.bands * division.strips * division.chunks;
    if (std::max({items, sizes_.rows(), sizes_.x.size, sizes_.y.size}) >= 1 << 30)
      throw Declined("has too many pixels");
    const auto axis = [&](const gemm::Axis<int64_t>& a) -> device::SlidingParams::Axis {
      return {static_cast<int>(a.size), static_cast<int>(a.results), static_cast<int>(a.pad_before),
              a.pitch * byte_size(sizes_.dtype)};
    };
    params_ = {.image_pitch = sizes_.image_pitch * byte_size(sizes_.dtype),
               .out_pitch = work.epilogue.store.pitch.evaluate(bindings),
               .across = axis(sizes_.x),
               .down = axis(sizes_.y),
               .channels = static_cast<int>(sizes_.groups),
               .chunks = Divisor::of(division.chunks),
               .strips = Divisor::of(division.strips),
               .bands = Divisor::of(division.bands),
               .items = static_cast<int>(items),
               .band_lines = static_cast<int>(division.band_lines)};
    operands_.add(work.epilogue, bindings);
  }

  void issue(Queue& queue, const Arguments& arguments) const override {
    device::SlidingParams p = params_;
    p.x = static_cast<const char*>(arguments.inputs[0]) + byte_size(sizes_.dtype, sizes_.offset);
    p.filters = static_cast<const char*>(arguments.inputs[1]);
    p.out = out_.in(arguments.outputs);
    p.overlap = static_cast<int>(arguments.overlap);
    operands_.fill(p.operands, arguments.inputs);
    const LaunchShape shape = {.grid = {static_cast<unsigned>(divide_up(p.items, SlidingShape::warps)), 1, 1},
                               .threads = 32 * SlidingShape::warps,
                               .shared_bytes = static_cast<unsigned>(shape_.shared_bytes())};
    function_->launch(queue, shape, std::as_bytes(std::span(&p, 1)));
  }

  std::optional<Packing> packing(int input) const override {
    return input == 1 ? std::optional(gemm::pack_filters(sizes_)) : std::nullopt;
  }
  bool can_overlap() const override { return true; }
  std::string detail() const override {
    return format("{}, {} lines", to_string(shape_), params_.band_lines);
  }

 private:
  SlidingShape shape_;
  std::shared_ptr<const Function> function_;
  gemm::Sizes sizes_;
  Place out_;
  device::SlidingParams params_ = {};
  gemm::BoundOperands operands_;
};

class SlidingKernel final : public Kernel {
 public:
  SlidingKernel(Gpu& gpu, Work work, const SlidingShape& s) : gpu_(gpu), work_(std::move(work)), shape_(s) {
    SourceWriter out;
    out.line("struct Epilogue {}", work_.epilogue.text);
    out.line("Sliding<{}, {}, SlidingShape{{{}, {}, {}, {}, {}, {}}}, Epilogue>(p).run();",
             name_of(work_.geometry.dtype), name_of(work_.epilogue.store.dtype), s.taps_x, s.taps_y,
             s.stride_x, s.stride_y, s.width, s.stages);
    function_ = gpu.request(assemble({.family = "sliding",
                                      .header = "sliding.cuh",
                                      .parameter = ": SlidingParams {}",
                                      .threads = 32 * SlidingShape::warps,
                                      .min_blocks = work_.blocks(s),
                                      .body = out.text()}));
  }

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    return std::make_unique<SlidingLaunch>(work_, shape_, function_, gpu_.properties(), bindings);
  }

 private:
  Gpu& gpu_;
  Work work_;
  SlidingShape shape_;
  std::shared_ptr<const Function> function_;
};

class SlidingSolver final : public Solver {
 public:
  explicit SlidingSolver(Gpu& gpu) : gpu_(gpu) {}

  std::string_view name() const override { return "ConvDirectSliding"; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    if (!problem.as<ConvProblem>()) return "not a convolution";
    return gemm::why_unsuited([&] {
      if (Work(problem).shapes(gpu_.properties()).empty())
        throw gemm::Unsuited{"needs more registers than a thread has"};
    });
  }

  double estimate_ms(const Problem& problem) const override { return rated(Work(problem))[0].first * 1e-6; }

  std::vector<std::string> configurations(const Problem& problem, Effort effort) const override {
    return runners_up(rated(Work(problem)), effort == Effort::Tune ? SIZE_MAX : 2,
                      [](const auto& rival) { return to_string(rival.second); });
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string& configuration) const override {
    const Work work(problem);
    for (const auto& [ns, shape] : rated(work)) {
      if (configuration.empty() || configuration == to_string(shape))
        return std::make_unique<SlidingKernel>(gpu_, work, shape);
    }
    fail<Declined>("{} is no configuration for this problem", quote(configuration));
  }

 private:
  /// Quickest first.
  std::vector<std::pair<double, SlidingShape>> rated(const Work& work) const {
    const gemm::Sizes sizes = typical_sizes(work.geometry);
    std::vector<std::pair<double, SlidingShape>> all;
    for (const SlidingShape& shape : work.shapes(gpu_.properties()))
      all.emplace_back(Division(work, shape, sizes, gpu_.properties()).ns, shape);
    std::ranges::stable_sort(all, {}, [](const auto& entry) { return entry.first; });
    return all;
  }

  Gpu& gpu_;
};

}  // namespace

double depthwise_ms(Gpu& gpu, const Problem& problem) {
  const SlidingSolver solver(gpu);
  return solver.refusal(problem) ? roofline_of(gpu.properties()).estimate_ms(problem, 1) * 1.5
                                 : solver.estimate_ms(problem);
}

std::unique_ptr<Solver> make_sliding_solver(Gpu& gpu) { return std::make_unique<SlidingSolver>(gpu); }

}  // namespace ferrule::cuda

// Offers kernels/streamed.cuh as the solver of packed weights, and as a candidate for few rows of floats.
#include <algorithm>
#include <bit>

#include "target/cuda/emit/source.hpp"
#include "target/cuda/gemm/fused.hpp"
#include "target/cuda/solvers/solvers.hpp"
#include "target/cuda/streamed/packing.hpp"

namespace ferrule::cuda::streamed {
namespace {

using Shape = device::StreamedShape;

/// Beyond this, float weights are better multiplied by tiles that reuse them.
constexpr int64_t few_rows = 16;
/// A quarter of a multiprocessor's, so that the next kernel's blocks can fetch their weights beside ours.
constexpr int usual_shared_bytes = 56 << 10;

std::string to_string(const Shape& shape) { return format("split {}, {} stages", shape.split, shape.stages); }

/// A problem as the kernel sees it.
struct Work {
  /// Throws Unsuited.
  explicit Work(const Problem& problem)
      : x(product_in(problem)->a),
        weights(problem),
        epilogue(
            gemm::describe_fused(product_in(problem)->epilogue, weights.columns, 4, 0, problem.fast_math)) {}

  Dim rows() const { return x.shape[0]; }

  /// The rows of a block. Open rows get a short ladder, so that a new size compiles nothing.
  std::vector<int> row_ladder() const {
    const int most = x.dtype == DType::F32 || !weights.coding ? few_rows : 64;
    const auto holding = [&](int64_t count) {
      return static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(count, 1, most)));
    };
    const auto [low, high] = rows().bounds();
    std::vector<int> ladder;
    for (const int rung : {1, x.dtype == DType::F32 ? 4 : 8}) {
      if (rung >= low && rung < holding(high)) ladder.push_back(rung);
    }
    ladder.push_back(holding(high));
    return ladder;
  }

  /// Those that fit, likeliest first.
  std::vector<Shape> shapes(int block_rows, const GpuProperties& gpu) const {
    const int64_t width = byte_size(x.dtype), lanes = 16 / width;
    const bool is_aligned =
        weights.depth % lanes == 0 && known_multiple(x.offset, lanes) && known_multiple(x.strides[0], lanes);
    const int64_t row_blocks =
        block_rows < few_rows ? 1 : divide_up(std::max<int64_t>(typical(rows()), 1), block_rows);
    std::vector<Shape> all;
    for (const int room : {usual_shared_bytes, 2 * usual_shared_bytes}) {
      const size_t first = all.size();
      for (int split = 1; split <= Shape::warps; split *= 2) {
        Shape shape = {weights.form, static_cast<int>(width),
                       is_aligned,   static_cast<int>(weights.parts),
                       block_rows,   split};
        const int64_t rounds = divide_up(weights.chunks(), shape.round_chunks());
        shape.stages = static_cast<int>(std::min<int64_t>(std::max(room / shape.stage_bytes(), 2), rounds));
        const bool has_idle_warps = split > 1 && shape.round_chunks() >= 2 * weights.chunks();
        const bool is_new = std::ranges::none_of(
            all, [&](const Shape& s) { return s.split == split && s.stages == shape.stages; });
        if (is_new && !has_idle_warps &&
            shape.shared_bytes() <= std::min(2 * usual_shared_bytes, gpu.shared_bytes_per_block))
          all.push_back(shape);
      }
      // Splitting more makes each block read more of x, so it goes only as far as it takes to fill the card.
      std::stable_sort(all.begin() + static_cast<int64_t>(first), all.end(),
                       [&](const Shape& a, const Shape& b) {
                         const auto blocks = [&](const Shape& s) {
                           return std::min<int64_t>(divide_up(weights.tiles(), s.tiles()) * row_blocks,
                                                    2 * gpu.multiprocessors);
                         };
                         return blocks(a) > blocks(b);
                       });
    }
    return all;
  }

  KernelSource source(const Shape& s) const {
    const WeightFormat coding = weights.coding.value_or(WeightFormat());
    SourceWriter out;
    out.line("struct Epilogue {}", epilogue.text);
    out.line("constexpr StreamedShape shape = {{{{{}, {}, {}, {}}}, {}, {}, {}, {}, {}, {}}};",
             s.weights.bits, s.weights.group, s.weights.scale_bytes, s.weights.zero_bytes, s.element_bytes,
             s.is_aligned, s.parts, s.rows, s.split, s.stages);
    out.line("Streamed<{}, {}, {}, shape, Epilogue, {}>(p).run();", name_of(x.dtype), name_of(coding.scale),
             name_of(coding.zero), epilogue.store.lanes_text());
    return assemble({.family = "streamed",
                     .header = "streamed.cuh",
                     .parameter = ": StreamedParams {}",
                     .threads = 32 * Shape::warps,
                     .min_blocks = s.rows >= few_rows    ? 2
                                   : s.weights.bits < 16 ? 4
                                                         : 3,
                     .body = out.text()});
  }

  View x;
  Weights weights;
  gemm::Fused epilogue;
};

struct Compiled {
  Shape shape;
  std::shared_ptr<const Function> function;
};

class StreamedLaunch final : public Launch {
 public:
  StreamedLaunch(const Work& work, Compiled kernel, const Bindings& bindings)
      : weights_(work.weights), kernel_(std::move(kernel)) {
    const auto value = [&](Dim size) { return size.evaluate(bindings); };
    const int64_t rows = value(work.rows()), row_blocks = divide_up(rows, kernel_.shape.rows);
    blocks_ = row_blocks * divide_up(weights_.tiles(), kernel_.shape.tiles());
    if (std::max(blocks_, rows + kernel_.shape.rows) > INT32_MAX) throw Declined("has too many rows");
    const gemm::Access& store = work.epilogue.store;
    x_ = Place::of(0, work.x.dtype, value(work.x.offset)), out_ = store.place(bindings);
    params_ = {.x_pitch = value(work.x.strides[0]),
               .out_pitch = value(store.pitch),
               .rows = static_cast<int>(rows),
               .depth = static_cast<int>(weights_.depth),
               .columns = static_cast<int>(weights_.columns),
               .tiles = static_cast<int>(weights_.tiles()),
               .chunks = static_cast<int>(weights_.chunks()),
               .row_blocks = device::Divisor::of(row_blocks)};
    operands_.add(work.epilogue, bindings);
  }

  void issue(Queue& queue, const Arguments& arguments) const override {
    device::StreamedParams p = params_;
    p.x = x_.in(arguments.inputs);
    p.weights = static_cast<const char*>(arguments.inputs[1]);
    p.out = out_.in(arguments.outputs);
    p.overlap = static_cast<int>(arguments.overlap);
    operands_.fill(p.operands, arguments.inputs);
    const LaunchShape shape = {.grid = {static_cast<unsigned>(blocks_), 1, 1},
                               .threads = 32 * Shape::warps,
                               .shared_bytes = static_cast<unsigned>(kernel_.shape.shared_bytes())};
    kernel_.function->launch(queue, shape, std::as_bytes(std::span(&p, 1)));
  }

  std::optional<Packing> packing(int input) const override {
    return input == 1 ? std::optional(weights_.packing()) : std::nullopt;
  }
  bool can_overlap() const override { return true; }
  std::string detail() const override {
    return format("{} rows, {}", kernel_.shape.rows, to_string(kernel_.shape));
  }

 private:
  Weights weights_;
  Compiled kernel_;
  device::StreamedParams params_ = {};
  int64_t blocks_ = 0;
  Place x_, out_;
  gemm::BoundOperands operands_;
};

class StreamedKernel final : public Kernel {
 public:
  StreamedKernel(Gpu& gpu, const Problem& problem, const std::string& configuration) : work_(problem) {
    for (const int rows : work_.row_ladder()) {
      std::vector<Shape> shapes = work_.shapes(rows, gpu.properties());
      std::erase_if(shapes, [&](const Shape& shape) {
        return !configuration.empty() && to_string(shape) != configuration;
      });
      if (!shapes.empty()) ladder_.push_back({shapes[0], gpu.request(work_.source(shapes[0]))});
    }
    if (ladder_.empty()) fail<Declined>("{} is no configuration for this problem", quote(configuration));
  }

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    const int64_t rows = work_.rows().evaluate(bindings);
    const auto holds_them = [&](const Compiled& rung) { return rung.shape.rows >= rows; };
    return std::make_unique<StreamedLaunch>(
        work_, *std::find_if(ladder_.begin(), ladder_.end() - 1, holds_them), bindings);
  }

 private:
  Work work_;
  std::vector<Compiled> ladder_;
};

class StreamedSolver final : public Solver {
 public:
  explicit StreamedSolver(Gpu& gpu) : gpu_(gpu) {}

  std::string_view name() const override { return "streamed"; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    if (const auto objection = objection_to_operands(problem)) return objection;
    if (!problem.as<PackedProblem>() && known_lt(few_rows, product_in(problem)->a.shape[0]))
      return "has too many rows for float weights";
    return gemm::why_unsuited([&] { const Work work(problem); });
  }

  // Its layout would be a second copy of float weights. So for those it shapes no step, and its estimate is
  // one that only a measurement overturns.

  bool is_last_resort(const Problem& problem) const override { return !problem.as<PackedProblem>(); }

  double estimate_ms(const Problem& problem) const override {
    if (is_last_resort(problem)) return 2 * library_ms(gpu_.properties(), problem);
    Problem strict = problem;
    strict.fast_math = false;
    return roofline_of(gpu_.properties()).estimate_ms(strict, 0.25);
  }

  std::vector<std::string> configurations(const Problem& problem, Effort effort) const override {
    const Work work(problem);
    const std::vector<Shape> shapes = work.shapes(work.row_ladder().back(), gpu_.properties());
    std::vector<std::string> texts;
    // The first is the default.
    for (size_t i = 1; i < shapes.size() && (effort == Effort::Tune || i < 3); ++i)
      texts.push_back(to_string(shapes[i]));
    return texts;
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string& configuration) const override {
    return std::make_unique<StreamedKernel>(gpu_, problem, configuration);
  }

 private:
  Gpu& gpu_;
};

}  // namespace
}  // namespace ferrule::cuda::streamed

std::unique_ptr<ferrule::Solver> ferrule::cuda::make_streamed_solver(Gpu& gpu) {
  return std::make_unique<streamed::StreamedSolver>(gpu);
}

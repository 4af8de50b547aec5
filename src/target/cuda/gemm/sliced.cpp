// A deep product with few results. Tiles small enough to fill the card would each read too much from the
// cache, so large ones sum a slice of the depth each, and a second kernel adds the slices in their order.
#include <algorithm>

#include "region/indexing.hpp"
#include "region/region_builder.hpp"
#include "target/cuda/gemm/cost.hpp"
#include "target/cuda/gemm/launch.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

using namespace gemm;

/// The same product, stored densely in f32.
Problem unfinished(Problem problem) {
  auto& product = std::get<MatMulProblem>(problem.work);
  product.epilogue = plain_epilogue(product.a.dtype, View::dense({DType::F32, product.result_shape()}));
  return problem;
}

/// The epilogue, on the sum of the slices in input 0.
Region finishing(const Region& epilogue, int slices) {
  RegionBuilder builder;
  const auto slice = [&](int number) {
    return builder.load(DType::F32, 0,
                        number * epilogue.outer_size() + flatten(epilogue.outer, extents_of(epilogue.outer)),
                        {});
  };
  int sum = slice(0);
  for (int number = 1; number < slices; ++number) sum = builder.apply(Fn::Add, {sum, slice(number)});
  std::vector<int> moved;
  for (Instruction instruction : epilogue.body) {
    for (int& arg : instruction.args) arg = moved[arg];
    moved.push_back(instruction.code == Code::Result ? sum : builder.add(std::move(instruction)));
  }
  return simplified({.outer = epilogue.outer, .body = builder.take_body()});
}

struct SlicedLaunch final : Launch {
  static constexpr size_t most_inputs = 2 + device::GemmParams::most_operands;

  void issue(Queue& queue, const Arguments& arguments) const override {
    product->issue(queue, {arguments.inputs, {&arguments.workspace, 1}});
    std::array<void*, most_inputs> inputs = {};
    std::ranges::copy(arguments.inputs, inputs.begin());
    inputs[0] = arguments.workspace;
    finish->issue(queue, {inputs, arguments.outputs});
  }

  int64_t workspace_bytes() const override { return bytes; }
  std::optional<Packing> packing(int input) const override { return product->packing(input); }
  bool uses_tf32() const override { return product->uses_tf32(); }
  std::string detail() const override { return product->detail(); }

  std::unique_ptr<Launch> product, finish;
  int64_t bytes = 0;
};

class SlicedKernel final : public Kernel {
 public:
  SlicedKernel(Gpu& gpu, const Problem& problem, const Layout& layout)
      : gpu_(gpu),
        work_(unfinished(problem)),
        layout_(layout),
        function_(gpu.request(source_of(work_, layout.tiling.shape))),
        finish_(make_region_solver(gpu)->build(
            {finishing(product_in(problem)->epilogue, layout.tiling.slices), problem.fast_math}, "")) {}

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    auto launch = std::make_unique<SlicedLaunch>();
    launch->product = make_launch(gpu_, function_, work_, layout_, bindings);
    launch->finish = finish_->bind(bindings);
    launch->bytes =
        byte_size(DType::F32, int64_t{layout_.tiling.slices} * layout_.params.rows * layout_.params.columns);
    return launch;
  }

 private:
  Gpu& gpu_;
  Work work_;
  Layout layout_;
  std::shared_ptr<const Function> function_;
  std::unique_ptr<Kernel> finish_;
};

class SlicedSolver final : public Solver {
 public:
  explicit SlicedSolver(Gpu& gpu) : gpu_(gpu) {}

  std::string_view name() const override { return "wgmma_sliced"; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    constexpr int64_t fewest_chunks = 32, largest_tile = 128 * 128;
    const auto* product = problem.as<MatMulProblem>();
    if (product == nullptr) return "not a matrix product";
    if (!is_float(product->a.dtype) || !is_static(product->a.shape)) return "needs floats and static sizes";
    try {
      const Sizes sizes = typical_sizes(Work(problem).geometry);
      if (sizes.columns % sizes.lanes() != 0) return "needs whole vectors of columns";
      if (byte_size(sizes.dtype, sizes.channels) < fewest_chunks * device::row_bytes ||
          sizes.rows() * sizes.columns > gpu_.properties().multiprocessors * largest_tile)
        return "is not deep enough for its results";
    } catch (const Unsuited& unsuited) {
      return unsuited.reason;
    }
    return rated(problem).empty() ? std::optional("its depth has no equal slices") : std::nullopt;
  }

  double estimate_ms(const Problem& problem) const override { return rated(problem)[0].ms; }

  std::vector<std::string> configurations(const Problem& problem, Effort effort) const override {
    return runners_up(rated(problem), effort);
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string& configuration) const override {
    for (const auto& [layout, ms] : rated(problem)) {
      if (configuration.empty() || configuration == to_string(layout.tiling))
        return std::make_unique<SlicedKernel>(gpu_, problem, layout);
    }
    fail<Declined>("{} is no tiling for this problem", quote(configuration));
  }

 private:
  std::vector<Rated> rated(const Problem& problem) const {
    const Work work(unfinished(problem));
    const Sizes sizes = typical_sizes(work.geometry);
    std::vector<Tiling> tilings;
    for (Tiling tiling : tilings_for(sizes)) {
      tiling.shape.is_sliced = true;
      for (const int slices : {2, 3, 4, 8}) {
        tiling.slices = slices;
        const bool is_even = byte_size(sizes.dtype, sizes.channels) % (slices * device::row_bytes) == 0;
        if (is_even && tiling.splits == 1 && tiling.shape.sums() >= 64) tilings.push_back(tiling);
      }
    }
    std::vector<Rated> all = rate(tilings, sizes, work, gpu_.properties());
    // The second kernel reads the slices from the cache.
    const Roofline roofline = roofline_of(gpu_.properties());
    for (auto& [layout, ms] : all)
      ms += 0.006 + static_cast<double>(4 * (layout.tiling.slices + 1) * sizes.rows() * sizes.columns) /
                        (2 * roofline.bytes_per_ms);
    std::ranges::stable_sort(all, {}, &Rated::ms);
    return all;
  }

  Gpu& gpu_;
};

}  // namespace

std::unique_ptr<Solver> make_sliced_solver(Gpu& gpu) { return std::make_unique<SlicedSolver>(gpu); }

}  // namespace ferrule::cuda

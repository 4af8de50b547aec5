// Offers kernels/gemm.cuh as a solver of products, and as one of convolutions.
#include <algorithm>
#include <cmath>

#include "base/format.hpp"
#include "target/cuda/gemm/cost.hpp"
#include "target/cuda/gemm/launch.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

using namespace gemm;

struct Rated {
  Layout layout;
  double ms;
};

/// Those that fit, quickest first.
std::vector<Rated> rate(const std::vector<Tiling>& tilings, const Sizes& sizes, const Work& work,
                        const GpuProperties& gpu) {
  std::vector<Rated> all;
  for (const Tiling& tiling : tilings) {
    if (const std::optional<Layout> layout = lay_out(tiling, sizes, work, gpu))
      all.push_back({*layout, estimate_ms(*layout, sizes, work, gpu)});
  }
  std::ranges::stable_sort(all, {}, &Rated::ms);
  return all;
}

/// The typical sizes, and if the rows are open, a ladder of their counts.
std::vector<Sizes> sizes_to_plan_for(const Geometry<Dim>& geometry) {
  const Sizes usual = typical_sizes(geometry);
  std::vector<Sizes> all = {usual};
  const auto [fewest, most] = geometry.rows().bounds();
  // Groups are packed for one width of tile, and there is to be one copy of the weights.
  for (int64_t rows = 64; fewest < most && geometry.groups == 1 && rows <= 1 << 15; rows *= 2) {
    Sizes& rung = all.emplace_back(usual);
    const int64_t wanted = std::clamp(rows, std::max<int64_t>(fewest, 1), most);
    if (rung.is_image) {
      rung.images = std::max<int64_t>(wanted / std::max<int64_t>(rung.x.results * rung.y.results, 1), 1);
    } else {
      rung.x.size = rung.x.results = wanted;
    }
  }
  return all;
}

/// Compiles the few shapes that its sizes may call for, and each bind chooses among those.
class GemmKernel final : public Kernel {
 public:
  GemmKernel(Gpu& gpu, const Problem& problem, const std::string& configuration) : gpu_(gpu), work_(problem) {
    const std::vector<Sizes> plans = sizes_to_plan_for(work_.geometry);
    std::vector<Tiling> all = tilings_for(plans[0]);
    const bool has_open_image =
        work_.geometry.is_image && !is_static({work_.geometry.x.size, work_.geometry.y.size});
    std::erase_if(all, [&](const Tiling& tiling) {
      // A copy that serves all taps holds whole lines, so it fits only some widths.
      return configuration.empty() ? has_open_image && tiling.shape.shifts_y > 1
                                   : to_string(tiling) != configuration;
    });
    for (const Sizes& sizes : plans) {
      const std::vector<Rated> rated = rate(all, sizes, work_, gpu.properties());
      if (rated.empty() || function_of(rated[0].layout.tiling)) continue;
      const device::GemmShape& shape = rated[0].layout.tiling.shape;
      functions_.emplace_back(shape, gpu.request(source_of(work_, shape)));
    }
    std::ranges::copy_if(all, std::back_inserter(tilings_),
                         [&](const Tiling& t) { return function_of(t) != nullptr; });
    if (tilings_.empty()) fail<Declined>("{} is no tiling for this problem", quote(configuration));
  }

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    const Sizes sizes = sizes_of(work_.geometry, [&](Dim size) { return size.evaluate(bindings); });
    const std::vector<Rated> rated = rate(tilings_, sizes, work_, gpu_.properties());
    if (rated.empty()) throw Declined("no tiling fits these sizes");
    const Layout& layout = rated[0].layout;
    return make_launch(gpu_, function_of(layout.tiling), work_, layout, bindings);
  }

 private:
  std::shared_ptr<const Function> function_of(const Tiling& tiling) const {
    const auto found = std::ranges::find(functions_, tiling.shape, &Compiled::first);
    return found == functions_.end() ? nullptr : found->second;
  }

  using Compiled = std::pair<device::GemmShape, std::shared_ptr<const Function>>;

  Gpu& gpu_;
  Work work_;
  std::vector<Compiled> functions_;
  std::vector<Tiling> tilings_;
};

class GemmSolver final : public Solver {
 public:
  GemmSolver(Gpu& gpu, bool convolves) : gpu_(gpu), convolves_(convolves) {}

  std::string_view name() const override { return convolves_ ? "ConvImplicitGemmWgmma" : "wgmma"; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    if (convolves_ && !conv_in(problem) && !pair_in(problem)) return "not a convolution";
    if (!convolves_ && !product_in(problem)) return "not a matrix product";
    if (problem.as<PackedProblem>()) return "takes no packed weights";
    return why_unsuited([&] {
      const Work work(problem);
      if (work.geometry.groups > 1 && tilings_for(typical_sizes(work.geometry)).empty())
        throw Unsuited{"no tile suits its groups"};
      // No other solver would take over.
      if (pair_in(problem) && rated(problem).empty()) throw Unsuited{"no tile has room for both"};
    });
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string& configuration) const override {
    return std::make_unique<GemmKernel>(gpu_, problem, configuration);
  }

  /// A pair is worth one step only if that beats its two.
  bool is_last_resort(const Problem& problem) const override {
    const ConvPair* pair = pair_in(problem);
    if (pair == nullptr) return false;
    const Problem first = {pair->first, problem.fast_math}, second = {pair->second, problem.fast_math};
    const double first_ms = pair->first.is_depthwise() ? depthwise_ms(gpu_, first) : estimate_ms(first);
    return estimate_ms(problem) >= first_ms + estimate_ms(second);
  }

  double estimate_ms(const Problem& problem) const override {
    const std::vector<Rated> all = rated(problem);
    return all.empty() ? HUGE_VAL : all[0].ms;
  }

  std::vector<std::string> configurations(const Problem& problem, Effort effort) const override {
    return runners_up(rated(problem), effort == Effort::Tune ? 16 : 3,
                      [](const Rated& rival) { return to_string(rival.layout.tiling); });
  }

 private:
  std::vector<Rated> rated(const Problem& problem) const {
    const Work work(problem);
    const Sizes sizes = typical_sizes(work.geometry);
    return rate(tilings_for(sizes), sizes, work, gpu_.properties());
  }

  Gpu& gpu_;
  bool convolves_;
};

}  // namespace

std::vector<std::unique_ptr<Solver>> make_wgmma_solvers(Gpu& gpu) {
  std::vector<std::unique_ptr<Solver>> solvers;
  for (const bool convolves : {false, true}) solvers.push_back(std::make_unique<GemmSolver>(gpu, convolves));
  return solvers;
}

}  // namespace ferrule::cuda

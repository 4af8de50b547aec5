#include <algorithm>
#include <mutex>

#include "target/cuda/emit/region_source.hpp"
#include "target/cuda/solvers/own_launch.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

/// Each symbol at the value of its range that is nearest to 1.
Bindings smallest_sizes(const Region& region) {
  Bindings sizes;
  const std::function<void(Dim)> note = [&](Dim dim) {
    for (const Dim variable : variables_of(dim)) {
      const auto [low, high] = variable.bounds();
      if (variable.is_symbol()) sizes[variable.symbol_name()] = std::clamp<int64_t>(1, low, high);
      if (variable.is_index()) note(variable.extent());
    }
  };
  note(region.outer_size());
  note(region.row_size());
  for (const Instruction& instruction : region.body) {
    note(instruction.index);
    std::ranges::for_each(instruction.guards, note);
  }
  return sizes;
}

/// The kernel at one width of its indices.
class Variant {
 public:
  Variant(Gpu& gpu, const Schedule& schedule, bool is_64_bit)
      : emitted_(emit_region(schedule, is_64_bit)),
        function_(gpu.request(emitted_.source)),
        steps_(schedule.steps()),
        cluster_(schedule.cluster),
        few_blocks_(2 * gpu.properties().multiprocessors),
        description_(to_string(schedule)) {
    if (is_64_bit) description_ += ", 64-bit indices";
    if (emitted_.inputs.size() + emitted_.outputs.size() + emitted_.sizes.size() + 2 >
        OwnLaunch::most_words) {
      fail("a step reads {} tensors, more than one GPU kernel can be given", emitted_.inputs.size());
    }
  }

  std::unique_ptr<Launch> bind(const Bindings& bindings) const {
    auto launch = std::make_unique<OwnLaunch>(function_, emitted_.blocks.evaluate(bindings), emitted_.threads,
                                              emitted_.shared_bytes);
    for (const int slot : emitted_.inputs) launch->words.push_back(Word::input(slot));
    for (const int slot : emitted_.outputs) launch->words.push_back(Word::output(slot));
    launch->words.push_back(Word::fault());
    launch->words.push_back(Word::overlap());
    for (const Dim size : emitted_.sizes) launch->words.push_back(Word::number(size.evaluate(bindings)));
    launch->description = description_;
    launch->shape.cluster = cluster_;
    constexpr int long_row = 8;
    launch->shape.may_start_early =
        steps_.evaluate(bindings) < long_row || launch->shape.grid[0] > few_blocks_;
    return launch;
  }

 private:
  RegionSource emitted_;
  std::shared_ptr<const Function> function_;
  /// Of each thread along its row.
  Dim steps_;
  unsigned cluster_;
  int64_t few_blocks_;
  std::string description_;
};

/// 32-bit indices are quicker, so with open sizes the other variant is compiled only for a bind that needs
/// it.
class RegionKernel final : public Kernel {
 public:
  RegionKernel(Gpu& gpu, Schedule schedule) : gpu_(gpu), schedule_(std::move(schedule)) {
    const bool is_huge = needs_64_bits(schedule_.region, smallest_sizes(schedule_.region));
    variants_.at(is_huge ? 1 : 0).emplace(gpu, schedule_, is_huge);
  }

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    const bool is_64_bit = !variants_[0] || needs_64_bits(schedule_.region, bindings);
    const std::scoped_lock lock(mutex_);
    std::optional<Variant>& variant = variants_.at(is_64_bit ? 1 : 0);
    if (!variant) {
      variant.emplace(gpu_, schedule_, is_64_bit);
      gpu_.compile_requested();
    }
    return variant->bind(bindings);
  }

 private:
  Gpu& gpu_;
  Schedule schedule_;
  mutable std::mutex mutex_;
  mutable std::array<std::optional<Variant>, 2> variants_;
};

class RegionSolver final : public Solver {
 public:
  explicit RegionSolver(Gpu& gpu) : gpu_(gpu) {}

  std::string_view name() const override { return "region"; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    if (!problem.as<Region>() && !product_in(problem) && !problem.as<PreparedConvProblem>())
      return "not a region or a matrix product";
    return std::nullopt;
  }

  bool is_last_resort(const Problem& problem) const override { return !problem.as<Region>(); }

  /// A product spelled out loads both operands anew for each multiply-add.
  double estimate_ms(const Problem& problem) const override {
    if (problem.as<Region>()) return 0;
    const Roofline roofline = roofline_of(gpu_.properties());
    return roofline.estimate_ms(problem, 1) * 2 + operation_count(problem) / (0.04 * roofline.f32_rate);
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string&) const override {
    return std::make_unique<RegionKernel>(gpu_, schedule(as_region(problem).value(), gpu_.properties()));
  }

 private:
  Gpu& gpu_;
};

}  // namespace

std::unique_ptr<Solver> make_region_solver(Gpu& gpu) { return std::make_unique<RegionSolver>(gpu); }

}  // namespace ferrule::cuda

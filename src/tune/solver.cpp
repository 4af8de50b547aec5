#include "tune/solver.hpp"

#include <algorithm>

#include "sym/intern.hpp"
#include "tune/controls.hpp"
#include "tune/peak_rate.hpp"

namespace ferrule {
namespace {

/// A launch, with the formulas that were made for its sizes.
struct LeasedLaunch final : Launch {
  FormulaLease lease;
  std::unique_ptr<Launch> launch;

  void issue(Queue& queue, const Arguments& arguments) const override { launch->issue(queue, arguments); }
  bool is_recordable() const override { return launch->is_recordable(); }
  int64_t workspace_bytes() const override { return launch->workspace_bytes(); }
  std::optional<Packing> packing(int input) const override { return launch->packing(input); }
  bool uses_tf32() const override { return launch->uses_tf32(); }
  std::string detail() const override { return launch->detail(); }
};

}  // namespace

std::unique_ptr<Kernel> make_kernel_for_each_size(
    Problem problem, std::function<std::unique_ptr<Launch>(const Problem&)> make) {
  struct ForEachSize final : Kernel {
    Problem problem;
    std::function<std::unique_ptr<Launch>(const Problem&)> make;
    std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
      auto leased = std::make_unique<LeasedLaunch>();
      leased->lease.run([&] { leased->launch = make(specialized(problem, bindings)); });
      return leased;
    }
  };
  auto kernel = std::make_unique<ForEachSize>();
  kernel->problem = std::move(problem);
  kernel->make = std::move(make);
  return kernel;
}

double Roofline::estimate_ms(const Problem& contraction, double efficiency) const {
  const auto* matmul = product_in(contraction);
  const DType dtype = matmul != nullptr ? matmul->a.dtype : conv_in(contraction)->x.dtype;
  const double rate = peak_rate(*this, dtype, contraction.fast_math);
  return launch_ms +
         std::max(operation_count(contraction) / (rate * efficiency), byte_count(contraction) / bytes_per_ms);
}

std::vector<const Solver*> Target::solvers_for(const Problem& problem) const {
  const Controls controls;
  std::vector<std::pair<double, const Solver*>> estimates;
  for (const auto& solver : solvers()) {
    if (solver->refusal(problem) || controls.exclusion(*solver, problem)) continue;
    estimates.emplace_back(solver->estimate_ms(problem), solver.get());
  }
  std::ranges::stable_sort(estimates, {}, [](const auto& entry) { return entry.first; });
  std::vector<const Solver*> applicable(estimates.size());
  std::ranges::transform(estimates, applicable.begin(), [](const auto& entry) { return entry.second; });
  return applicable;
}

}  // namespace ferrule

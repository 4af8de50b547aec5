#include "tune/solver.hpp"

#include <algorithm>

#include "base/settings.hpp"

namespace ferrule {

std::unique_ptr<Kernel> make_kernel_for_each_size(
    Problem problem, std::function<std::unique_ptr<Launch>(const Problem&)> make) {
  struct ForEachSize final : Kernel {
    Problem problem;
    std::function<std::unique_ptr<Launch>(const Problem&)> make;
    std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
      return make(specialized(problem, bindings));
    }
  };
  auto kernel = std::make_unique<ForEachSize>();
  kernel->problem = std::move(problem);
  kernel->make = std::move(make);
  return kernel;
}

std::vector<const Solver*> Target::solvers_for(const Problem& problem) const {
  const std::vector<std::string> disabled = list_setting(Setting::DisableSolvers);
  std::vector<const Solver*> applicable;
  for (const auto& solver : solvers()) {
    if (std::ranges::count(disabled, solver->name()) == 0 && !solver->refusal(problem)) {
      applicable.push_back(solver.get());
    }
  }
  return applicable;
}

}  // namespace ferrule

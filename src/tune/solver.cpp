#include "tune/solver.hpp"

#include <algorithm>

#include "base/settings.hpp"

namespace ferrule {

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

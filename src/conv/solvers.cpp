#include "conv/solvers.hpp"

#include "conv/staged_solver.hpp"

namespace ferrule {

std::vector<std::unique_ptr<Solver>> make_portable_conv_solvers(Target& target) {
  std::vector<std::unique_ptr<Solver>> solvers;
  for (const auto make : {conv::make_1x1_solver, conv::make_depthwise_solver, conv::make_im2col_solver,
                          conv::make_winograd_solver, conv::make_naive_solver}) {
    solvers.push_back(make(target));
  }
  return solvers;
}

}  // namespace ferrule

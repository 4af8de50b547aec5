#include "ops/random.hpp"

#include "target/cuda/emit/source.hpp"
#include "target/cuda/solvers/operator_solver.hpp"
#include "target/cuda/solvers/own_launch.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

constexpr int threads = 320, state_bytes = 624 * 4;

class RandomKernel final : public Kernel {
 public:
  RandomKernel(Gpu& gpu, const PlainProblem& problem)
      : op_(*problem.op.as<Random>()),
        draws_(gpu.allocate_shared(sizeof(int32_t))),
        function_(gpu.request(assemble({.family = "random",
                                        .header = "random.cuh",
                                        .parameter = ": RandomParams {}",
                                        .threads = threads,
                                        .body = format("  draw_uniform<{}>(p);\n", threads)}))) {}

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    auto launch = std::make_unique<OwnLaunch>(function_, 1, threads, 2 * state_bytes);
    launch->words = {Word::output(0), Word::number(reinterpret_cast<intptr_t>(draws_.get())),
                     Word::number(op_.size.evaluate(bindings)), Word::number(op_.seed),
                     Word::number(Random::seed_step)};
    return launch;
  }

 private:
  Random op_;
  /// The kernel counts its own launches, so that a recorded run draws anew each time it is replayed.
  std::shared_ptr<void> draws_;
  std::shared_ptr<const Function> function_;
};

}  // namespace

std::unique_ptr<Solver> make_random_solver(Gpu& gpu) {
  return std::make_unique<OperatorSolver<Random, RandomKernel>>(gpu);
}

}  // namespace ferrule::cuda

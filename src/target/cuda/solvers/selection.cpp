#include "ops/selection.hpp"

#include "target/cuda/emit/source.hpp"
#include "target/cuda/solvers/operator_solver.hpp"
#include "target/cuda/solvers/own_launch.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

constexpr int threads = 256;

std::shared_ptr<const Function> request(Gpu& gpu, std::string_view function, std::string_view parameter) {
  return gpu.request(assemble({.family = function,
                               .header = "selection.cuh",
                               .parameter = format(": {} {{}}", parameter),
                               .threads = threads,
                               .body = format("  {}<{}>(p);\n", function, threads)}));
}

class NonZeroKernel final : public Kernel {
 public:
  NonZeroKernel(Gpu& gpu, const PlainProblem& problem)
      : size_(problem.inputs[0].size()), function_(request(gpu, "non_zero", "NonZeroParams")) {}

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    auto launch = std::make_unique<OwnLaunch>(function_, 1, threads, threads / 32 * 4);
    launch->words = {Word::input(0), Word::output(0), Word::number(size_.evaluate(bindings))};
    return launch;
  }

 private:
  Dim size_;
  std::shared_ptr<const Function> function_;
};

class SuppressKernel final : public Kernel {
 public:
  SuppressKernel(Gpu& gpu, const PlainProblem& problem)
      : shape_(problem.outputs[0].shape), function_(request(gpu, "suppress", "SuppressParams")) {}

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    const Shape shape = evaluate(shape_, bindings);
    auto launch = std::make_unique<OwnLaunch>(function_, shape[0], threads, 0);
    launch->words = {Word::input(0), Word::input(1),  Word::input(2),
                     Word::input(3), Word::output(0), Word::number(shape[1])};
    return launch;
  }

 private:
  Dims shape_;
  std::shared_ptr<const Function> function_;
};

}  // namespace

std::unique_ptr<Solver> make_non_zero_solver(Gpu& gpu) {
  return std::make_unique<OperatorSolver<NonZero, NonZeroKernel>>(gpu);
}

std::unique_ptr<Solver> make_suppress_solver(Gpu& gpu) {
  return std::make_unique<OperatorSolver<Suppress, SuppressKernel>>(gpu);
}

}  // namespace ferrule::cuda

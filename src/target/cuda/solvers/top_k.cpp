#include "ops/top_k.hpp"

#include "target/cuda/solvers/operator_solver.hpp"
#include "target/cuda/solvers/solvers.hpp"
#include "target/cuda/solvers/sorter.hpp"

namespace ferrule::cuda {
namespace {

class TopKKernel final : public Kernel {
 public:
  TopKKernel(Gpu& gpu, const PlainProblem& problem)
      : op_(*problem.op.as<TopK>()), shape_(problem.inputs[0].shape), sorter_(gpu, problem.inputs[0].dtype) {}

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    const Shape shape = evaluate(shape_, bindings);
    auto sequence = std::make_unique<LaunchSequence>();
    sorter_.append(*sequence, {Word::input(0), Word::output(0), element_count(shape) / shape.back(),
                               shape.back(), op_.k.evaluate(bindings), op_.largest});
    return sequence;
  }

 private:
  TopK op_;
  Dims shape_;
  Sorter sorter_;
};

}  // namespace

std::unique_ptr<Solver> make_top_k_solver(Gpu& gpu) {
  return std::make_unique<OperatorSolver<TopK, TopKKernel>>(gpu);
}

}  // namespace ferrule::cuda

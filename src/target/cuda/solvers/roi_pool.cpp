#include "ops/roi_pool.hpp"

#include "target/cuda/emit/source.hpp"
#include "target/cuda/solvers/operator_solver.hpp"
#include "target/cuda/solvers/own_launch.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

constexpr int threads = 256;

class RoiPoolKernel final : public Kernel {
 public:
  RoiPoolKernel(Gpu& gpu, const PlainProblem& problem) : x_(problem.inputs[0]), y_(problem.outputs[0]) {
    function_ = gpu.request(assemble({.family = "roi_pool",
                                      .header = "roi_pool.cuh",
                                      .parameter = format(": RoiPoolParams<{}> {{}}", name_of(x_.dtype)),
                                      .threads = threads,
                                      .body = format("  roi_pool<RoiPoolKind({}), {}, {}>(p);\n",
                                                     static_cast<int>(problem.op.as<RoiPool>()->pooling),
                                                     name_of(widened(x_.dtype)), threads)}));
  }

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    const Shape x = evaluate(x_.shape, bindings), y = evaluate(y_.shape, bindings);
    const int64_t size = element_count(y);
    auto launch = std::make_unique<OwnLaunch>(function_, ceil_div(size, threads).value(), threads, 0);
    launch->words = {Word::input(0), Word::input(1), Word::input(2), Word::input(3), Word::output(0)};
    for (const int64_t number : {size, x[0], x[1], x[2], x[3], y[1], y[2], int64_t{RoiPool::most_samples}})
      launch->words.push_back(Word::number(number));
    return launch;
  }

 private:
  Type x_, y_;
  std::shared_ptr<const Function> function_;
};

}  // namespace

std::unique_ptr<Solver> make_roi_pool_solver(Gpu& gpu) {
  return std::make_unique<OperatorSolver<RoiPool, RoiPoolKernel>>(gpu);
}

}  // namespace ferrule::cuda

#include "target/cuda/emit/source.hpp"
#include "target/cuda/solvers/operator_solver.hpp"
#include "target/cuda/solvers/own_launch.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

constexpr int threads = 128;

class ScanKernel final : public Kernel {
 public:
  ScanKernel(Gpu& gpu, const PlainProblem& problem)
      : type_(problem.inputs[0]), axis_(problem.op.as<Scan>()->axis) {
    constexpr std::array combiners = {"math::add", "math::mul", "log_add_exp"};
    function_ = gpu.request(
        assemble({.family = "scan",
                  .header = "scan.cuh",
                  .parameter = format(": ScanParams<{}> {{}}", name_of(type_.dtype)),
                  .threads = threads,
                  .body = format("  scan<{}, {}>(p, [](auto a, auto b) {{ return {}(a, b); }});\n",
                                 name_of(widened(type_.dtype)), threads,
                                 combiners.at(static_cast<size_t>(problem.op.as<Scan>()->total)))}));
  }

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    const Shape shape = evaluate(type_.shape, bindings);
    const int64_t lines = element_count(shape) / shape[axis_];
    auto launch = std::make_unique<OwnLaunch>(function_, ceil_div(lines * 32, threads).value(), threads, 0);
    launch->words = {Word::input(0), Word::output(0), Word::number(lines), Word::number(shape[axis_]),
                     Word::number(dense_strides(shape)[axis_])};
    return launch;
  }

 private:
  Type type_;
  int64_t axis_;
  std::shared_ptr<const Function> function_;
};

}  // namespace

std::unique_ptr<Solver> make_scan_solver(Gpu& gpu) {
  return std::make_unique<OperatorSolver<Scan, ScanKernel>>(gpu);
}

}  // namespace ferrule::cuda

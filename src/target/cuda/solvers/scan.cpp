#include "target/cuda/emit/source.hpp"
#include "target/cuda/solvers/own_launch.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

constexpr int threads = 128;

class ScanKernel final : public Kernel {
 public:
  ScanKernel(Gpu& gpu, Type type, int64_t axis) : type_(std::move(type)), axis_(axis) {
    function_ = gpu.request(
        assemble({.family = "scan",
                  .header = "scan.cuh",
                  .parameter = format(": ScanParams<{}> {{}}", name_of(type_.dtype)),
                  .threads = threads,
                  .body = format("  scan<{}, {}>(p);\n", name_of(widened(type_.dtype)), threads)}));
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

class ScanSolver final : public Solver {
 public:
  explicit ScanSolver(Gpu& gpu) : gpu_(gpu) {}

  std::string_view name() const override { return "scan"; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    const auto* plain = problem.as<PlainProblem>();
    if (plain == nullptr || plain->op.as<Scan>() == nullptr) return "not a scan";
    return std::nullopt;
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string&) const override {
    const PlainProblem& plain = *problem.as<PlainProblem>();
    return std::make_unique<ScanKernel>(gpu_, plain.inputs[0], plain.op.as<Scan>()->axis);
  }

 private:
  Gpu& gpu_;
};

}  // namespace

std::unique_ptr<Solver> make_scan_solver(Gpu& gpu) { return std::make_unique<ScanSolver>(gpu); }

}  // namespace ferrule::cuda

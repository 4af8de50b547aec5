#include "ops/fft.hpp"

#include "target/cuda/emit/source.hpp"
#include "target/cuda/solvers/operator_solver.hpp"
#include "target/cuda/solvers/own_launch.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

constexpr int threads = 256;

class FftKernel final : public Kernel {
 public:
  FftKernel(Gpu& gpu, const PlainProblem& problem)
      : shape_(problem.inputs[0].shape),
        function_(gpu.request(assemble({.family = "fft_pass",
                                        .header = "fft.cuh",
                                        .parameter = ": FftPassParams {}",
                                        .threads = threads,
                                        .body = format("  fft_pass<{}>(p);\n", threads)}))) {}

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    const Shape shape = evaluate(shape_, bindings);
    const int64_t size = element_count(shape) / 2, length = shape.end()[-2];
    const Ints radices = fft_radices(length);
    auto sequence = std::make_unique<LaunchSequence>();
    // The passes alternate between these, and end in the first.
    const std::array buffers = {Word::output(0), sequence->reserve(byte_size(DType::F64, 2 * size))};
    Word from = Word::input(0);
    int64_t done = 1;
    for (size_t pass = 0; pass < radices.size(); ++pass) {
      const Word to = buffers[(radices.size() - 1 - pass) % 2];
      sequence->add(function_, ceil_div(size, threads).value(), threads).words = {
          from,
          to,
          Word::number(size),
          Word::number(length),
          Word::number(done),
          Word::number(radices[pass])};
      from = to;
      done *= radices[pass];
    }
    return sequence;
  }

 private:
  Dims shape_;
  std::shared_ptr<const Function> function_;
};

}  // namespace

std::unique_ptr<Solver> make_fft_solver(Gpu& gpu) {
  return std::make_unique<OperatorSolver<Fft, FftKernel>>(gpu);
}

}  // namespace ferrule::cuda

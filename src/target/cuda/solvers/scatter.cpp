#include "ops/scatter.hpp"

#include "target/cuda/emit/source.hpp"
#include "target/cuda/solvers/operator_solver.hpp"
#include "target/cuda/solvers/solvers.hpp"
#include "target/cuda/solvers/sorter.hpp"

namespace ferrule::cuda {
namespace {

constexpr int threads = 256;

KernelSource source_for(ScatterKind kind, DType dtype) {
  const std::string combine =
      kind == ScatterKind::Replace
          ? ""
          : format(", [](auto a, auto b) {{ return math::{}(a, b); }}", name_of(combiner_of(kind)));
  return assemble({.family = "scatter",
                   .header = "scatter.cuh",
                   .parameter = format(": ScatterParams<{}> {{}}", name_of(dtype)),
                   .threads = threads,
                   .body = format("  scatter<{}, {}>(p{});\n", name_of(widened(dtype)), threads, combine)});
}

class ScatterKernel final : public Kernel {
 public:
  ScatterKernel(Gpu& gpu, const PlainProblem& problem)
      : op_(*problem.op.as<Scatter>()),
        data_(problem.inputs[0]),
        count_(problem.inputs[1].size()),
        sorter_(gpu, DType::I64),
        function_(gpu.request(source_for(op_.combination, data_.dtype))) {}

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    const Shape shape = evaluate(data_.shape, bindings);
    const int64_t size = element_count(shape), count = count_.evaluate(bindings);
    auto sequence = std::make_unique<LaunchSequence>();
    const Word positions = Word::input(1), order = sequence->reserve(byte_size(DType::I64, count));
    if (count > 0) sorter_.append(*sequence, {positions, order, 1, count, count, false});
    sequence->add(function_, ceil_div(size, threads).value(), threads).words = {
        Word::input(0),
        Word::input(2),
        positions,
        order,
        Word::output(0),
        Word::number(size),
        Word::number(shape[op_.axis]),
        Word::number(dense_strides(shape)[op_.axis]),
        Word::number(count)};
    return sequence;
  }

 private:
  Scatter op_;
  Type data_;
  Dim count_;
  Sorter sorter_;
  std::shared_ptr<const Function> function_;
};

}  // namespace

std::unique_ptr<Solver> make_scatter_solver(Gpu& gpu) {
  return std::make_unique<OperatorSolver<Scatter, ScatterKernel>>(gpu);
}

}  // namespace ferrule::cuda

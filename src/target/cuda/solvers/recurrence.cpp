#include "ops/recurrence.hpp"

#include <algorithm>

#include "target/cuda/emit/source.hpp"
#include "target/cuda/solvers/own_launch.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

/// How kernels/recurrence.cuh shares the units out.
struct Division {
  explicit Division(const PlainProblem& problem)
      : gates(problem.op.as<Recurrence>()->gates()),
        hidden(problem.inputs[1].shape[1].value()),
        padded((hidden + 31) / 32 * 32),
        blocks(std::clamp<int64_t>(padded / 32, 2, 8)),
        threads(((hidden + blocks - 1) / blocks + 3) / 4 * 32) {}

  /// A quarter of a multiprocessor has 16,384 registers for its warps, and a thread at most 255.
  bool fits() const {
    constexpr int64_t besides_weights = 48;
    return gates * padded / 8 + besides_weights <= std::min<int64_t>(512 / ((threads + 127) / 128), 255);
  }

  int64_t gates, hidden, padded, blocks, threads;
};

class RecurrenceKernel final : public Kernel {
 public:
  RecurrenceKernel(Gpu& gpu, const PlainProblem& problem) : given_(problem.inputs[0]), division_(problem) {
    const std::string_view type = name_of(given_.dtype);
    function_ = gpu.request(assemble({.family = "recurrence",
                                      .header = "recurrence.cuh",
                                      .parameter = format(": RecurrenceParams<{}> {{}}", type),
                                      .threads = static_cast<int>(division_.threads),
                                      .body = format("  recur<{}, {}, {}, {}>(p);\n", type, division_.gates,
                                                     division_.hidden, division_.blocks)}));
  }

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    const Shape shape = evaluate(given_.shape, bindings);
    if (shape[0] > INT32_MAX) fail<RunError>("a recurrent layer takes fewer than 2^31 times");
    auto launch = std::make_unique<OwnLaunch>(function_, shape[1] * division_.blocks, division_.threads,
                                              16 + 2 * division_.padded * sizeof(float));
    launch->shape.cluster = division_.blocks;
    launch->words = {Word::input(0),  Word::input(1),         Word::input(2),        Word::input(3),
                     Word::output(0), Word::number(shape[0]), Word::number(shape[1])};
    launch->description = format("clusters of {}", division_.blocks);
    return launch;
  }

 private:
  Type given_;
  Division division_;
  std::shared_ptr<const Function> function_;
};

class RecurrenceSolver final : public Solver {
 public:
  explicit RecurrenceSolver(Gpu& gpu) : gpu_(gpu) {}

  std::string_view name() const override { return Recurrence::kind.name; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    const auto* plain = problem.as<PlainProblem>();
    if (plain == nullptr || plain->op.as<Recurrence>() == nullptr) return "another operator";
    if (plain->inputs[0].dtype == DType::F64) return "sums in f32";
    if (plain->inputs[1].shape[1].constant().value_or(0) < 2 || !Division(*plain).fits())
      return "needs weights that fit the registers of a cluster";
    // Each sequence takes a cluster, so past a few rounds of the card one product for each time is quicker.
    constexpr int most_rounds = 8;
    if (known_lt(int64_t{most_rounds} * gpu_.properties().multiprocessors,
                 plain->inputs[0].shape[1] * Division(*plain).blocks))
      return "too many sequences";
    return std::nullopt;
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string&) const override {
    return std::make_unique<RecurrenceKernel>(gpu_, *problem.as<PlainProblem>());
  }

 private:
  Gpu& gpu_;
};

}  // namespace

std::unique_ptr<Solver> make_recurrence_solver(Gpu& gpu) { return std::make_unique<RecurrenceSolver>(gpu); }

}  // namespace ferrule::cuda

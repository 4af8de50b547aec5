#include "target/ref/ref.hpp"

#include <array>
#include <atomic>
#include <cstring>

#include "ops/custom.hpp"
#include "ops/evaluate.hpp"
#include "ops/random.hpp"
#include "tune/custom_solver.hpp"

namespace ferrule {
namespace {

/// Tensors over buffers that the caller owns.
Tensors borrow(const Types& types, std::span<void* const> buffers, const Bindings& bindings) {
  Tensors tensors;
  for (size_t i = 0; i < types.size(); ++i) {
    tensors.emplace_back(types[i].dtype, evaluate(types[i].shape, bindings),
                         std::shared_ptr<void>(std::shared_ptr<void>(), buffers[i]));
  }
  return tensors;
}

class ReferenceLaunch : public Launch {
 public:
  ReferenceLaunch(PlainProblem problem, Bindings bindings, std::atomic<uint32_t>& draws)
      : problem_(std::move(problem)), bindings_(std::move(bindings)), draws_(draws) {}

  void issue(Queue& /*queue*/, const Arguments& arguments) const override {
    try {
      run(borrow(problem_.inputs, arguments.inputs, bindings_),
          borrow(problem_.outputs, arguments.outputs, bindings_));
    } catch (const IndexError& error) {
      if (!arguments.fault) throw;
      if (arguments.fault->raised == 0) *arguments.fault = {error.index, error.extent, 1};
    }
  }

 private:
  void run(const Tensors& inputs, const Tensors& outputs) const {
    const Op& op = problem_.op;
    if (const auto* random = op.as<Random>()) {
      const uint32_t seed = static_cast<uint32_t>(random->seed) + draws_++ * Random::seed_step;
      return op.kind().evaluate(Random{random->size, seed}, inputs, outputs, bindings_);
    }
    if (!op.is_composite()) return op.kind().evaluate(op, inputs, outputs, bindings_);
    const Tensors results = evaluate(op, inputs, bindings_);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (results[i].size() > 0) std::memcpy(outputs[i].data(), results[i].data(), results[i].bytes());
    }
  }

  PlainProblem problem_;
  Bindings bindings_;
  std::atomic<uint32_t>& draws_;
};

class ReferenceKernel : public Kernel {
 public:
  explicit ReferenceKernel(PlainProblem problem) : problem_(std::move(problem)) {}

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    return std::make_unique<ReferenceLaunch>(problem_, bindings, draws_);
  }

 private:
  PlainProblem problem_;
  /// How often a Random has run, at any sizes.
  mutable std::atomic<uint32_t> draws_ = 0;
};

class ReferenceSolver : public Solver {
 public:
  std::string_view name() const override { return "reference"; }
  bool is_last_resort(const Problem& /*problem*/) const override { return true; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    const auto* plain = problem.as<PlainProblem>();
    if (plain != nullptr && plain->op.as<Custom>() == nullptr) return std::nullopt;
    return "takes only single operators of ours on dense buffers";
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string&) const override {
    return std::make_unique<ReferenceKernel>(*problem.as<PlainProblem>());
  }
};

class ReferenceTarget : public Target {
 public:
  explicit ReferenceTarget(int threads) : device_(make_host_device("reference loops", threads)) {}

  std::string_view name() const override { return "ref"; }
  Device& device() const override { return *device_; }
  std::span<const std::unique_ptr<Solver>> solvers() const override { return solvers_; }

 private:
  std::shared_ptr<Device> device_;
  std::array<std::unique_ptr<Solver>, 2> solvers_ = {make_reference_solver(), make_custom_solver(*device_)};
};

}  // namespace

std::unique_ptr<Solver> make_reference_solver() { return std::make_unique<ReferenceSolver>(); }

std::shared_ptr<Target> make_ref_target(int threads) { return std::make_shared<ReferenceTarget>(threads); }

}  // namespace ferrule

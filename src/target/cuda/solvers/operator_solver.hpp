#pragma once

#include "target/cuda/driver/gpu.hpp"
#include "tune/solver.hpp"

namespace ferrule::cuda {

/// Takes the plain problems of one operator, whose name it bears, with `ItsKernel(gpu, problem)`.
template <class Attributes, class ItsKernel>
class OperatorSolver : public Solver {
 public:
  explicit OperatorSolver(Gpu& gpu) : gpu_(gpu) {}

  std::string_view name() const override { return Attributes::kind.name; }

  std::optional<std::string> refusal(const Problem& problem) const override {
    const auto* plain = problem.as<PlainProblem>();
    if (plain == nullptr || plain->op.as<Attributes>() == nullptr) return "another operator";
    return std::nullopt;
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string&) const override {
    return std::make_unique<ItsKernel>(gpu_, *problem.as<PlainProblem>());
  }

 private:
  Gpu& gpu_;
};

}  // namespace ferrule::cuda

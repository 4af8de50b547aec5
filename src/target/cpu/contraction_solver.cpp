#include "target/cpu/contraction_solver.hpp"

namespace ferrule::cpu {
namespace {

class ContractionSolver final : public Solver {
 public:
  ContractionSolver(const ContractionMethod& method, const Host& host, bool takes_convolutions)
      : method_(method), host_(host), takes_convolutions_(takes_convolutions) {}

  std::string_view name() const override {
    return takes_convolutions_ ? method_.conv_name : method_.product_name;
  }
  std::string library() const override { return method_.library != nullptr ? method_.library() : ""; }

  Refusal refusal(const Problem& problem) const override {
    if (takes_convolutions_ && !conv_in(problem)) return "not a convolution";
    if (problem.as<PreparedConvProblem>() && !method_.takes_prologues) return "takes no prologue";
    if (!takes_convolutions_ && !problem.as<MatMulProblem>()) return "not a matrix product";
    return method_.refusal(problem);
  }

  double estimate_ms(const Problem& problem) const override {
    return roofline_of(host_).estimate_ms(problem, 0.8) * method_.relative_time(problem);
  }

  std::vector<std::string> configurations(const Problem& problem, Effort effort) const override {
    return method_.configurations != nullptr ? method_.configurations(problem, effort)
                                             : std::vector<std::string>();
  }

  std::unique_ptr<Kernel> build(const Problem& problem, const std::string& configuration) const override {
    return make_kernel_for_each_size(problem, [this, configuration](const Problem& sized) {
      if (!configuration.empty() &&
          std::ranges::count(configurations(sized, Effort::Tune), configuration) == 0)
        fail<Declined>("{} is no configuration for this problem", quote(configuration));
      return method_.launch(sized, host_, configuration);
    });
  }

 private:
  const ContractionMethod& method_;
  Host host_;
  bool takes_convolutions_;
};

}  // namespace

/// A server core at 3 GHz: two multiply-adds of a vector in each cycle, and 8 GB/s. Everything scales
/// alike with the threads, so that their number changes no choice, and so no bit of a result.
Roofline roofline_of(const Host& host) {
  const double rate = 3e6 * 4 * static_cast<double>(host.simd.lanes * host.threads);
  return {.byte_rate = 4 * rate,
          .narrow_rate = rate,
          .fast_f32_rate = rate,
          .f32_rate = rate,
          .bytes_per_ms = 8e6 * host.threads,
          .launch_ms = 0.002 / host.threads};
}

std::vector<std::unique_ptr<Solver>> make_solvers(const ContractionMethod& method, const Host& host) {
  std::vector<std::unique_ptr<Solver>> solvers;
  if (!method.product_name.empty())
    solvers.push_back(std::make_unique<ContractionSolver>(method, host, false));
  solvers.push_back(std::make_unique<ContractionSolver>(method, host, true));
  return solvers;
}

}  // namespace ferrule::cpu

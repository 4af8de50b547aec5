#include "target/cpu/cpu.hpp"

#include "target/cpu/solvers.hpp"
#include "target/ref/ref.hpp"

namespace ferrule {
namespace cpu {
namespace {

/// Nothing is compiled for the CPU, so all the work waits for the sizes.
class HostKernel : public Kernel {
 public:
  HostKernel(const Method& method, const Host& host, Problem problem)
      : method_(method), host_(host), problem_(std::move(problem)) {}

  std::unique_ptr<Launch> bind(const Bindings& bindings) const override {
    return method_.launch(specialized(problem_, bindings), host_);
  }

 private:
  const Method& method_;
  Host host_;
  Problem problem_;
};

class HostSolver : public Solver {
 public:
  HostSolver(const Method& method, const Host& host) : method_(method), host_(host) {}

  std::string_view name() const override { return method_.name; }
  Refusal refusal(const Problem& problem) const override { return method_.refusal(problem); }
  std::unique_ptr<Kernel> build(const Problem& problem, const std::string&) const override {
    return std::make_unique<HostKernel>(method_, host_, problem);
  }
  bool is_last_resort(const Problem& problem) const override {
    return &method_ == &tiles_method && !problem.as<Region>();
  }

 private:
  const Method& method_;
  Host host_;
};

/// Ahead of oneDNN, the micro-kernel takes only what it does better. On plain f32 products it is as fast or
/// faster, and has no code to generate and no weights to pack again when the sizes change.
[[maybe_unused]] Refusal unless_plain_product(const Problem& problem) {
  const auto* matmul = problem.as<MatMulProblem>();
  const auto* conv = problem.as<ConvProblem>();
  const bool is_pointwise =
      conv && conv->conv.groups == 1 && product(conv->w.shape) == conv->w.shape[0] * conv->w.shape.back();
  if (!matmul && !is_pointwise) return "not a plain product";
  if ((matmul ? matmul->a : conv->x).dtype != DType::F32) return "not f32";
  return gemm_method.refusal(problem);
}

class CpuTarget : public Target {
 public:
  explicit CpuTarget(const Host& host)
      : device_(make_host_device(
            format("CPU ({}, {} thread{})", host.simd.name, host.threads, host.threads == 1 ? "" : "s"),
            host.threads)) {
    const auto add = [&](const Method& method) {
      solvers_.push_back(std::make_unique<HostSolver>(method, host));
    };
    add(winograd_method);
#ifdef FERRULE_ONEDNN
    static const Method plain_products = {gemm_method.name, unless_plain_product, gemm_method.launch};
    add(plain_products);
    add(onednn_method);
#endif
    add(gemm_method);
    add(attention_method);
    add(tiles_method);
    solvers_.push_back(make_reference_solver());
  }

  std::string_view name() const override { return "cpu"; }
  Device& device() const override { return *device_; }
  std::span<const std::unique_ptr<Solver>> solvers() const override { return solvers_; }

 private:
  std::shared_ptr<Device> device_;
  std::vector<std::unique_ptr<Solver>> solvers_;
};

}  // namespace

std::shared_ptr<Target> make_target(const Host& host) { return std::make_shared<CpuTarget>(host); }

}  // namespace cpu

std::shared_ptr<Target> make_cpu_target(int threads) {
  return cpu::make_target({cpu::supported_simd().front(), threads > 0 ? threads : thread_count()});
}

}  // namespace ferrule

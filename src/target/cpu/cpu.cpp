#include "target/cpu/cpu.hpp"

#include "conv/solvers.hpp"
#include "target/cpu/contraction_solver.hpp"
#include "target/ref/ref.hpp"
#include "tune/custom_solver.hpp"

namespace ferrule {
namespace cpu {
namespace {

class HostSolver : public Solver {
 public:
  HostSolver(const Method& method, const Host& host) : method_(method), host_(host) {}

  std::string_view name() const override { return method_.name; }
  Refusal refusal(const Problem& problem) const override { return method_.refusal(problem); }
  std::unique_ptr<Kernel> build(const Problem& problem, const std::string&) const override {
    // Nothing is compiled for the CPU, so all the work waits for the sizes.
    return make_kernel_for_each_size(problem, [&method = method_, host = host_](const Problem& sized) {
      return method.launch(sized, host);
    });
  }
  bool is_last_resort(const Problem& problem) const override {
    return &method_ == &tiles_method && !problem.as<Region>();
  }
  /// A product spelled out loads both operands anew for each multiply-add.
  double estimate_ms(const Problem& problem) const override {
    if (!is_last_resort(problem)) return 0;
    const Roofline roofline = roofline_of(host_);
    return 2 * roofline.estimate_ms(problem, 1) + operation_count(problem) / (0.04 * roofline.f32_rate);
  }

 private:
  const Method& method_;
  Host host_;
};

class CpuTarget : public Target {
 public:
  explicit CpuTarget(const Host& host)
      : device_(make_host_device(
            format("CPU ({}, {} thread{})", host.simd.name, host.threads, host.threads == 1 ? "" : "s"),
            host.threads)),
        roofline_(roofline_of(host)) {
    add(make_solvers(winograd_method, host));
    add(make_solvers(depthwise_method, host));
    add(make_solvers(gemm_method, host));
    add(make_solvers(bytes_method, host));
#ifdef FERRULE_ONEDNN
    add(make_solvers(onednn_method, host));
#endif
    for (const Method* method : {&attention_method, &cached_attention_method, &packed_method,
                                 &recurrence_method, &separable_method, &softmax_method, &tiles_method})
      solvers_.push_back(std::make_unique<HostSolver>(*method, host));
    add(make_portable_conv_solvers(*this));
    solvers_.push_back(make_custom_solver(*device_));
    solvers_.push_back(make_reference_solver());
  }

  std::string_view name() const override { return "cpu"; }
  Device& device() const override { return *device_; }
  std::span<const std::unique_ptr<Solver>> solvers() const override { return solvers_; }
  std::vector<DType> types_pooled_by_convolution() const override { return {DType::F32}; }
  Roofline roofline() const override { return roofline_; }

 private:
  void add(std::vector<std::unique_ptr<Solver>> more) {
    std::ranges::move(more, std::back_inserter(solvers_));
  }

  std::shared_ptr<Device> device_;
  Roofline roofline_;
  std::vector<std::unique_ptr<Solver>> solvers_;
};

}  // namespace

std::shared_ptr<Target> make_target(const Host& host) { return std::make_shared<CpuTarget>(host); }

}  // namespace cpu

std::shared_ptr<Target> make_cpu_target(int threads) {
  return cpu::make_target({cpu::supported_simd().front(), threads > 0 ? threads : default_thread_count()});
}

}  // namespace ferrule

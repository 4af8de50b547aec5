#include "target/cuda/cuda.hpp"

#include "base/log.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

class GpuTarget final : public Target {
 public:
  explicit GpuTarget(std::shared_ptr<Gpu> gpu) : gpu_(std::move(gpu)) {
    if (!gpu_->properties().is_emulated) {
      add_library(make_cublaslt_solver);
      add_library(make_cudnn_solver);
    }
    for (const auto make : {make_attention_solver, make_scan_solver, make_region_solver})
      solvers_.push_back(make(*gpu_));
  }

  std::string_view name() const override { return "gpu"; }
  Device& device() const override { return *gpu_; }
  std::span<const std::unique_ptr<Solver>> solvers() const override { return solvers_; }
  void finish_builds() override { gpu_->compile_requested(); }
  int channel_alignment() const override { return 16; }

 private:
  void add_library(std::unique_ptr<Solver> (*make)(Gpu&)) {
    try {
      solvers_.push_back(make(*gpu_));
    } catch (const InputError& missing) {
      log(LogLevel::Warning, "{}; plain kernels will do its work, far more slowly", missing.what());
    }
  }

  std::shared_ptr<Gpu> gpu_;
  std::vector<std::unique_ptr<Solver>> solvers_;
};

}  // namespace

std::shared_ptr<Target> make_gpu_target() { return std::make_shared<GpuTarget>(open_card()); }
std::shared_ptr<Target> make_emulated_target() { return std::make_shared<GpuTarget>(open_emulator()); }

}  // namespace ferrule::cuda

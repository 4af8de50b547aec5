#include "target/cuda/cuda.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "base/settings.hpp"
#include "conv/solvers.hpp"
#include "target/cuda/solvers/fused_form.hpp"
#include "target/cuda/solvers/solvers.hpp"
#include "tune/custom_solver.hpp"

namespace ferrule::cuda {
namespace {

class GpuTarget final : public Target {
 public:
  explicit GpuTarget(std::shared_ptr<Gpu> gpu) : gpu_(std::move(gpu)) {
    if (gpu_->properties().architecture == 90) {
      add(make_wgmma_solvers(*gpu_));
      for (const auto make :
           {make_matvec_solver, make_wgmma_attention_solver, make_recurrence_solver, make_group_norm_solver})
        solvers_.push_back(make(*gpu_));
    }
    if (!gpu_->properties().is_emulated) {
      with_library([&] { solvers_.push_back(make_cublaslt_solver(*gpu_)); });
      with_library([&] { add(make_cudnn_solvers(*gpu_)); });
    }
    for (const auto make :
         {make_attention_solver, make_cached_attention_solver, make_scan_solver, make_scatter_solver,
          make_top_k_solver, make_random_solver, make_fft_solver, make_roi_pool_solver, make_non_zero_solver,
          make_suppress_solver, make_region_solver, make_streamed_solver, make_sliding_solver})
      solvers_.push_back(make(*gpu_));
    add(make_portable_conv_solvers(*this));
    solvers_.push_back(make_custom_solver(*gpu_, !gpu_->properties().is_emulated));
  }

  std::string_view name() const override { return "gpu"; }
  Device& device() const override { return *gpu_; }
  std::span<const std::unique_ptr<Solver>> solvers() const override { return solvers_; }
  void finish_builds() override { gpu_->compile_requested(); }
  Roofline roofline() const override { return roofline_of(gpu_->properties()); }
  int channel_alignment() const override { return 16; }
  std::vector<DType> types_pooled_by_convolution() const override {
    return {DType::F32, DType::F16, DType::BF16};
  }
  bool overlaps_steps() const override {
    return gpu_->properties().architecture >= 90 && !is_enabled(Setting::GpuDisablePdl) &&
           !is_enabled(Setting::GpuDisableOverlap);
  }

 private:
  void add(std::vector<std::unique_ptr<Solver>> more) {
    std::ranges::move(more, std::back_inserter(solvers_));
  }

  static void with_library(const std::function<void()>& add_its_solvers) {
    try {
      add_its_solvers();
    } catch (const InputError& missing) {
      log(LogLevel::Warning, "{}; plain kernels will do its work, far more slowly", missing.what());
    }
  }

  std::shared_ptr<Gpu> gpu_;
  std::vector<std::unique_ptr<Solver>> solvers_;
};

}  // namespace

/// An H100's measured rates, scaled by the number of multiprocessors. Earlier tensor cores do half as much.
Roofline roofline_of(const GpuProperties& gpu) {
  const double share = gpu.multiprocessors / 132.0;
  const double narrow = 8e11 * share * (gpu.architecture >= 90 ? 1 : 0.5);
  return {.byte_rate = 2 * narrow,
          .narrow_rate = narrow,
          .fast_f32_rate = narrow / 2,
          .f32_rate = 6e10 * share,
          .bytes_per_ms = 3e9 * share,
          .launch_ms = 0.003};
}

double library_ms(const GpuProperties& gpu, const Problem& contraction) {
  const Roofline roofline = roofline_of(gpu);
  const auto* product = product_in(contraction);
  const Region& epilogue = product != nullptr ? product->epilogue : conv_in(contraction)->epilogue;
  const Dims shape = product != nullptr ? product->result_shape() : conv_in(contraction)->result_shape();
  const int64_t width = byte_size(epilogue.body.back().dtype);
  const std::optional<FusedForm> form = as_fused_form(epilogue, shape);
  const auto residual =
      static_cast<double>(form && form->residual ? typical(ferrule::product(shape)) * width : 0);
  // Their kernels overlap little: neither arithmetic with memory, nor their start with the kernel before.
  const double ms = 0.002 + roofline.estimate_ms(contraction, 0.7) +
                    (0.5 * byte_count(contraction) + 1.5 * residual) / roofline.bytes_per_ms;
  // For rows that are not aligned they have only kernels made for older cards.
  return known_multiple(shape.back() * width, 16) ? ms : 4 * ms;
}

std::shared_ptr<Target> make_gpu_target() { return std::make_shared<GpuTarget>(open_card()); }
std::shared_ptr<Target> make_emulated_target() { return std::make_shared<GpuTarget>(open_emulator()); }

}  // namespace ferrule::cuda

#include "target/cuda/driver/compiling_gpu.hpp"

#include <cstdio>
#include <utility>

#include "base/error.hpp"
#include "base/settings.hpp"

namespace ferrule::cuda {

class CompilingGpu::Promised final : public Function {
 public:
  void launch(Queue& queue, const LaunchShape& shape, std::span<const std::byte> parameter) const override {
    if (!loaded) fail<InternalError>("a kernel was launched before it was compiled");
    if (shape.grid[0] && shape.grid[1] && shape.grid[2]) loaded->launch(queue, shape, parameter);
  }

  /// Set once.
  std::unique_ptr<const Function> loaded;
};

std::shared_ptr<const Function> CompilingGpu::request(KernelSource source) {
  const std::scoped_lock lock(requesting_);
  const auto [entry, is_new] = functions_.try_emplace(source.name);
  if (is_new) entry->second = std::make_shared<Promised>();
  if (!entry->second->loaded) requested_.try_emplace(entry->first, std::move(source));
  return entry->second;
}

void CompilingGpu::compile_requested() {
  const std::scoped_lock compiling(compiling_);
  std::unique_lock lock(requesting_);
  const auto sources = std::exchange(requested_, {});
  Batch kernels;
  for (const auto& [name, source] : sources) {
    // It may have been requested again while it was being compiled.
    if (!functions_.at(name)->loaded) kernels.push_back(&source);
  }
  if (kernels.empty()) return;
  lock.unlock();
  if (is_enabled(Setting::GpuDumpSrc)) std::fputs(translation_unit(kernels).c_str(), stderr);
  Functions loaded = load(kernels);
  lock.lock();
  for (auto& [name, function] : loaded) functions_.at(name)->loaded = std::move(function);
}

}  // namespace ferrule::cuda

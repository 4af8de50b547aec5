#include "target/cuda/driver/compiling_gpu.hpp"

#include <cstdio>
#include <utility>

#include "base/activity.hpp"
#include "base/log.hpp"
#include "base/out_of_memory.hpp"
#include "base/settings.hpp"
#include "base/status_line.hpp"
#include "target/cuda/driver/nvrtc.hpp"

namespace ferrule::cuda {

class CompilingGpu::Promised final : public Function {
 public:
  void launch(Queue& queue, const LaunchShape& shape, std::span<const std::byte> parameter) const override {
    if (!loaded) fail<InternalError>("a kernel was launched before it was compiled");
    if (shape.grid[0] && shape.grid[1] && shape.grid[2]) loaded->launch(queue, shape, parameter);
  }

  // Set once.
  std::unique_ptr<const Function> loaded;
  CodeStore::Image image;
};

std::shared_ptr<const Function> CompilingGpu::request(KernelSource source) {
  const std::scoped_lock lock(requesting_);
  const auto [entry, is_new] = functions_.try_emplace(source.name);
  if (is_new) entry->second = std::make_shared<Promised>();
  const std::shared_ptr<CodeStore> store = CodeStore::in_use();
  if (!entry->second->loaded) {
    Request& request = requested_.try_emplace(entry->first, Request{std::move(source)}).first->second;
    if (store) request.stores.insert(store);
  } else if (store) {
    store->keep(entry->first, entry->second->image);
  }
  return entry->second;
}

void CompilingGpu::compile_requested() {
  const std::scoped_lock compiling(compiling_);
  std::unique_lock lock(requesting_);
  Requests requests = std::exchange(requested_, {});
  lock.unlock();
  try {
    if (const Batch missing = load_stored(requests); !missing.empty()) {
      if (is_enabled(Setting::GpuDumpSrc)) write_stream(stderr, translation_unit(missing));
      if (is_enabled(Setting::GpuDumpPtx))
        write_stream(stderr,
                     compile_with_nvrtc(missing, properties().architecture, NvrtcStage::Ptx).ptx + '\n');
      const Activity activity(format("building {} kernels", missing.size()));
      for (const Image& image : build(missing))
        fulfil(image, std::make_shared<const std::string>(image.bytes));
    }
  } catch (const OutOfMemory&) {
    // Their programs may be run again once there is room.
    lock.lock();
    requested_.merge(requests);
    throw;
  }
  lock.lock();
  for (const auto& [name, request] : requests) {
    for (const auto& store : request.stores) store->keep(name, functions_.at(name)->image);
  }
}

Batch CompilingGpu::load_stored(const Requests& requests) {
  Batch missing;
  std::map<CodeStore::Image, Batch> by_image;
  for (const std::scoped_lock lock(requesting_); const auto& [name, request] : requests) {
    // It may have been requested again while it was being compiled.
    if (functions_.at(name)->loaded) continue;
    CodeStore::Image image;
    for (const auto& store : request.stores) image = image ? image : store->find(name);
    (image ? by_image[image] : missing).push_back(&request.source);
  }
  for (const auto& [image, kernels] : by_image) {
    try {
      fulfil({*image, kernels}, image);
    } catch (const RunError& error) {
      log(LogLevel::Warning, "saved kernels cannot be loaded, and are being rebuilt: {}", error.what());
      missing.insert(missing.end(), kernels.begin(), kernels.end());
    }
  }
  return missing;
}

void CompilingGpu::fulfil(const Image& image, const CodeStore::Image& bytes) {
  Functions functions = load(image);
  const std::scoped_lock lock(requesting_);
  for (auto& [name, function] : functions) {
    functions_.at(name)->loaded = std::move(function);
    functions_.at(name)->image = bytes;
  }
}

}  // namespace ferrule::cuda

#include "capi/copy.hpp"

#include <cstring>

#include "api/compile.hpp"
#include "capi/lanes.hpp"
#include "capi/status.hpp"
#include "capi/storage.hpp"
#include "ops/loops/strided_copy.hpp"
#include "plan/memory.hpp"
#include "region/indexing.hpp"
#include "region/region_builder.hpp"

namespace ferrule::capi {
namespace {

void copy_on_host(const TensorView& to, const TensorView& from) {
  if (to.is_dense() && from.is_dense()) {
    std::memmove(to.data, from.data, to.bytes);
    return;
  }
  const Tensor source = from.tensor(), destination = to.tensor();
  copy_strided(source.shape(), {source, from.strides()}, {destination, to.strides()});
}

std::string size_name(size_t axis) { return ferrule::format("size{}", axis); }
/// The one after the last axis's is the offset.
std::string stride_name(std::string_view side, size_t axis) { return ferrule::format("{}{}", side, axis); }

/// All sizes, strides and offsets are symbols, so that one kernel serves each rank and width.
Region strided_copy(DType dtype, size_t rank) {
  Dims shape;
  for (size_t axis = 0; axis < rank; ++axis) shape.push_back(Dim::symbol(size_name(axis)));
  const Dims point = point_in(shape);
  const auto offset_on = [&](std::string_view side) {
    Dim offset = Dim::symbol(stride_name(side, rank), {.min = 0});
    for (size_t axis = 0; axis < rank; ++axis)
      offset += point[axis] * Dim::symbol(stride_name(side, axis), {});
    return offset;
  };
  RegionBuilder builder;
  builder.store(dtype, 0, offset_on("to"), builder.load(dtype, 0, offset_on("from"), {}));
  return {.outer = point, .body = builder.take_body()};
}

class GpuCopier {
 public:
  /// There is one for the card and one for the emulator. They are never destroyed, like those.
  static GpuCopier& instance() {
    static std::mutex mutex;
    static auto& copiers = *new std::map<std::shared_ptr<Target>, GpuCopier>;
    const std::shared_ptr<Target> gpu = open_target(TargetKind::Gpu);
    const std::lock_guard lock(mutex);
    return copiers.try_emplace(gpu, *gpu).first->second;
  }

  explicit GpuCopier(Target& gpu) : gpu_(gpu) {}

  void copy(const TensorView& to, const TensorView& from, void* stream, Wait wait) {
    for (const TensorView* side : {&to, &from}) check_on_gpu(*side, gpu_.device());
    const auto lane = queues_.take(stream);
    std::unique_ptr<Queue>& queue = *lane;
    if (!queue) queue = gpu_.device().create_queue();
    const Attachment attachment(*queue, stream);
    issue(*queue, to, from);
    if (wait == Wait::Yes) queue->synchronize();
  }

 private:
  void issue(Queue& queue, const TensorView& to, const TensorView& from) {
    if (to.is_on_host && from.is_on_host) return copy_on_host(to, from);
    if (to.is_dense() && from.is_dense()) {
      if (to.is_on_host) return queue.download(to.data, from.data, to.bytes);
      return from.is_on_host ? queue.upload(to.data, from.data, to.bytes)
                             : queue.copy(to.data, from.data, to.bytes);
    }
    if (!to.is_on_host && !from.is_on_host) return issue_strided(queue, to, from);
    // Only dense tensors cross the bus.
    const bool is_on_host = from.is_dense() ? to.is_on_host : from.is_on_host;
    const OwnedTensor dense =
        allocate(to.dtype, to.shape, is_on_host ? FERRULE_MEMORY_HOST : FERRULE_MEMORY_GPU);
    issue(queue, dense.view(), from);
    issue(queue, to, dense.view());
    if (!is_on_host) queue.synchronize();
  }

  void issue_strided(Queue& queue, const TensorView& to, const TensorView& from) {
    const size_t rank = to.shape.size();
    Bindings bindings;
    for (size_t axis = 0; axis < rank; ++axis) bindings[size_name(axis)] = to.shape[axis];
    const auto base_of = [&](const TensorView& view, std::string_view side) {
      std::byte* lowest = view.extent().data();
      std::byte* base = lowest - reinterpret_cast<uintptr_t>(lowest) % MemoryPlan::alignment;
      const Ints strides = view.strides();
      for (size_t axis = 0; axis < rank; ++axis) bindings[stride_name(side, axis)] = strides[axis];
      bindings[stride_name(side, rank)] = (view.data - base) / byte_size(view.dtype);
      return static_cast<void*>(base);
    };
    void *input = base_of(from, "from"), *output = base_of(to, "to");
    kernel_for(byte_size(to.dtype), rank).bind(bindings)->issue(queue, {{&input, 1}, {&output, 1}});
  }

  const Kernel& kernel_for(int64_t width, size_t rank) {
    const std::lock_guard lock(mutex_);
    std::unique_ptr<Kernel>& kernel = kernels_[{width, rank}];
    if (!kernel) {
      const Problem problem = {strided_copy(*parse_dtype(ferrule::format("u{}", 8 * width)), rank)};
      std::unique_ptr<Kernel> built = gpu_.solvers_for(problem).at(0)->build(problem, "");
      gpu_.finish_builds();
      kernel = std::move(built);
    }
    return *kernel;
  }

  Target& gpu_;
  Lanes<std::unique_ptr<Queue>> queues_;
  std::mutex mutex_;
  /// By width and rank.
  std::map<std::pair<int64_t, size_t>, std::unique_ptr<Kernel>> kernels_;
};

}  // namespace

void copy(const TensorView& to, const TensorView& from, void* stream, Wait wait) {
  if (to.bytes == 0) return;
  if (to.is_on_host && from.is_on_host) return copy_on_host(to, from);
  GpuCopier::instance().copy(to, from, stream, wait);
}

Tensor host_copy(const TensorView& view) {
  const Tensor tensor(view.dtype, {view.shape.begin(), view.shape.end()});
  copy(view_of(expose(tensor)), view, nullptr, Wait::Yes);
  return tensor;
}

void check_on_gpu(const TensorView& view, const Device& gpu) {
  if (view.is_on_host || view.bytes == 0) return;
  if (const std::span<std::byte> bytes = view.extent(); !gpu.can_address(bytes.data(), std::ssize(bytes)))
    fail("a tensor that is said to be on the GPU is not, or reaches beyond its allocation");
}

}  // namespace ferrule::capi

using namespace ferrule::capi;

ferrule_status ferrule_tensor_copy(const ferrule_tensor* to, const ferrule_tensor* from) {
  return guarded([&] {
    const TensorView destination = view_of(required(to, "to")), source = view_of(required(from, "from"));
    check_writable(destination);
    if (destination.dtype != source.dtype || !std::ranges::equal(destination.shape, source.shape)) {
      ferrule::fail("cannot copy {} to {}", describe(source.dtype, source.shape),
                    describe(destination.dtype, destination.shape));
    }
    copy(destination, source, nullptr, Wait::Yes);
  });
}

#include "target/cuda/solvers/cudnn_backend.hpp"

#include <mutex>

#include "base/out_of_memory.hpp"
#include "target/cuda/driver/library.hpp"
#include "tune/solver.hpp"

namespace ferrule::cuda::cudnn {
namespace {

struct Library {
  SharedLibrary library{"libcudnn.so.9", "cuDNN 9"};
  FERRULE_IMPORT(cudnnBackendCreateDescriptor);
  FERRULE_IMPORT(cudnnBackendDestroyDescriptor);
  FERRULE_IMPORT(cudnnBackendExecute);
  FERRULE_IMPORT(cudnnBackendFinalize);
  FERRULE_IMPORT(cudnnBackendGetAttribute);
  FERRULE_IMPORT(cudnnBackendSetAttribute);
  FERRULE_IMPORT(cudnnCreate);
  FERRULE_IMPORT(cudnnGetErrorString);
  FERRULE_IMPORT(cudnnGetVersion);
  FERRULE_IMPORT(cudnnSetStream);

  std::mutex mutex;
  std::vector<cudnnHandle_t> idle_handles;
};

/// Never destroyed: plans may outlive any other static object.
Library& api() {
  static auto& instance = *new Library;
  return instance;
}

void decline_unless_success(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw Declined(api().cudnnGetErrorString(status));
}

std::vector<void*> objects_of(const auto& descriptors, auto object_of) {
  std::vector<void*> objects;
  objects.reserve(descriptors.size());
  for (const auto& descriptor : descriptors) objects.push_back(object_of(descriptor));
  return objects;
}

}  // namespace

size_t version() { return api().cudnnGetVersion(); }

void check(cudnnStatus_t status) {
  if (status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED)
    fail<OutOfMemory>("the GPU is out of memory, in cuDNN");
  if (status != CUDNN_STATUS_SUCCESS) fail<RunError>("cuDNN failed: {}", api().cudnnGetErrorString(status));
}

std::shared_ptr<cudnnContext> borrow_handle() {
  cudnnHandle_t handle = nullptr;
  if (const std::lock_guard lock(api().mutex); !api().idle_handles.empty()) {
    handle = api().idle_handles.back();
    api().idle_handles.pop_back();
  }
  if (handle == nullptr) check(api().cudnnCreate(&handle));
  return {handle, [](cudnnHandle_t done) {
            const std::lock_guard lock(api().mutex);
            api().idle_handles.push_back(done);
          }};
}

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t object = nullptr;
  check(api().cudnnBackendCreateDescriptor(type, &object));
  object_ = {object, api().cudnnBackendDestroyDescriptor};
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& parts) {
  parts_.insert(parts_.end(), parts.begin(), parts.end());
  const std::vector<void*> objects =
      objects_of(parts, [](const Descriptor& part) { return part.object_.get(); });
  return set_array(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(objects), objects.data());
}

Descriptor& Descriptor::set_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                                  int64_t count, const void* values) {
  decline_unless_success(api().cudnnBackendSetAttribute(object_.get(), name, type, count, values));
  return *this;
}

Descriptor& Descriptor::finalize() {
  decline_unless_success(api().cudnnBackendFinalize(object_.get()));
  return *this;
}

int64_t Descriptor::get_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                              int64_t most, void* values) const {
  int64_t count = 0;
  decline_unless_success(api().cudnnBackendGetAttribute(object_.get(), name, type, most, &count, values));
  return std::min(count, most);
}

std::vector<Descriptor> Descriptor::get_parts(cudnnBackendAttributeName_t name,
                                              cudnnBackendDescriptorType_t type, int64_t most) const {
  std::vector<Descriptor> parts;
  while (std::ssize(parts) < most) parts.emplace_back(type).parts_.push_back(*this);
  std::vector<void*> objects = objects_of(parts, [](const Descriptor& part) { return part.object_.get(); });
  parts.erase(parts.begin() + get_array(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, objects.data()),
              parts.end());
  return parts;
}

void Descriptor::execute(const Descriptor& addresses, void* stream) const {
  const std::shared_ptr<cudnnContext> handle = borrow_handle();
  check(api().cudnnSetStream(handle.get(), static_cast<cudaStream_t>(stream)));
  check(api().cudnnBackendExecute(handle.get(), object_.get(), addresses.object_.get()));
}

}  // namespace ferrule::cuda::cudnn

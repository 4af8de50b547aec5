// cuDNN's C graph interface, loaded at run time. Its C++ frontend alone takes 47 s to compile.
#pragma once

#include <cudnn_graph.h>

#include <memory>
#include <vector>

#include "base/tensor.hpp"

namespace ferrule::cuda::cudnn {

/// Loads the library, or throws an InputError that says it is missing. 91900 for 9.19.0.
size_t version();

void check(cudnnStatus_t status);

/// A handle serves one thread at a time, so each use borrows one from a pool.
std::shared_ptr<cudnnContext> borrow_handle();

/// One of the library's objects. It keeps alive the objects that it refers to.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type);

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& value) {
    return set_array(name, type, 1, &value);
  }
  Descriptor& set(cudnnBackendAttributeName_t name, int64_t value) {
    return set(name, CUDNN_TYPE_INT64, value);
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const Ints& values) {
    return set_array(name, CUDNN_TYPE_INT64, std::ssize(values), values.data());
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& parts);
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    return set(name, std::vector{part});
  }
  Descriptor& set_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                        const void* values);

  /// This and the setters throw Declined if the library does not support what is described.
  Descriptor& finalize();

  template <class T>
  std::vector<T> get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most) const {
    std::vector<T> values(most);
    values.resize(get_array(name, type, most, values.data()));
    return values;
  }
  int64_t get_integer(cudnnBackendAttributeName_t name) const {
    return get<int64_t>(name, CUDNN_TYPE_INT64, 1).at(0);
  }
  std::vector<Descriptor> get_parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                    int64_t most) const;

  /// For an execution plan.
  void execute(const Descriptor& addresses, void* stream) const;

 private:
  int64_t get_array(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t most,
                    void* values) const;

  std::vector<Descriptor> parts_;
  std::shared_ptr<void> object_;
};

}  // namespace ferrule::cuda::cudnn

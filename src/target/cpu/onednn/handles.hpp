// Owners for the objects of oneDNN's C interface, whose C++ header takes many times longer to compile.
#pragma once

#include <oneapi/dnnl/dnnl.h>

#include <memory>

#include "tune/solver.hpp"

namespace ferrule::cpu::onednn {

/// What oneDNN cannot do is Declined; any other failure is a RunError.
void check(dnnl_status_t status);

template <class Object, dnnl_status_t (*destroy)(Object*)>
class Handle {
 public:
  /// `create(&object, args...)` is one of oneDNN's constructors.
  template <class... Parameters, class... Args>
  explicit Handle(dnnl_status_t (*create)(Object**, Parameters...), const Args&... args) {
    Object* object = nullptr;
    check(create(&object, args...));
    object_.reset(object);
  }
  operator Object*() const { return object_.get(); }  // NOLINT(google-explicit-constructor)

 private:
  struct Destroy {
    void operator()(Object* object) const { destroy(object); }
  };
  std::unique_ptr<Object, Destroy> object_;
};

using Attributes = Handle<dnnl_primitive_attr, dnnl_primitive_attr_destroy>;
using Chain = Handle<dnnl_post_ops, dnnl_post_ops_destroy>;
using Choice = Handle<dnnl_primitive_desc, dnnl_primitive_desc_destroy>;
using Layout = Handle<dnnl_memory_desc, dnnl_memory_desc_destroy>;
using Memory = Handle<dnnl_memory, dnnl_memory_destroy>;
using Primitive = Handle<dnnl_primitive, dnnl_primitive_destroy>;

dnnl_engine_t engine();

Layout strided_layout(DType dtype, const Ints& shape, const Ints& strides);
/// Leaves the layout to the primitive.
Layout any_layout(DType dtype, const Ints& shape);
/// Equal for equal layouts, and for no others.
std::string describe(const_dnnl_memory_desc_t layout);

struct Operand {
  int role;
  const_dnnl_memory_desc_t layout;
  const void* data;
};

inline constexpr size_t max_operands = 16;

/// Runs on the calling thread's team.
void execute(const Primitive& primitive, std::span<const Operand> operands);

}  // namespace ferrule::cpu::onednn

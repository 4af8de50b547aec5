// Custom operators whose functions are Python's.
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>
#include <span>

#include "module.hpp"
#include "view.hpp"

namespace ferrule::python {
namespace {

/// Python may keep a node for longer than the library does.
struct Node {
  const ferrule_call* get() const {
    if (call == nullptr) throw nb::value_error("this size belongs to a call that has ended");
    return call;
  }

  const ferrule_call* call;
};

nb::list views(const ferrule_tensor* tensors, size_t count) {
  nb::list result;
  for (ferrule_tensor tensor : std::span(tensors, tensors != nullptr ? count : 0)) {
    tensor.storage = nullptr;
    result.append(tensor.dtype != FERRULE_NONE ? make_view(tensor) : nb::none());
  }
  return result;
}

nb::object value_of(const ferrule_attribute& attribute) {
  if (attribute.strings == nullptr && attribute.value.dtype != FERRULE_NONE)
    return views(&attribute.value, 1)[0];
  if (attribute.value.rank == 0) return decoded(attribute.strings[0]);
  nb::list strings;
  for (const char* text : std::span(attribute.strings, attribute.value.shape[0]))
    strings.append(decoded(text));
  return strings;
}

nb::dict attributes(const Node& node) {
  nb::dict result;
  for (size_t index = 0; const ferrule_attribute* attribute = ferrule_call_attribute(node.get(), index);
       ++index) {
    result[decoded(attribute->name)] = value_of(*attribute);
  }
  return result;
}

/// `user` is the tuple of the shape, host and GPU functions.
template <int index>
ferrule_status invoke(void* user, const ferrule_call* call) {
  constexpr ferrule_status failure = index == 0 ? FERRULE_INPUT_ERROR : FERRULE_RUN_ERROR;
  const nb::gil_scoped_acquire gil;
  if (!nb::is_alive()) return ferrule_fail(failure, "Python has ended");
  ferrule_status status = FERRULE_OK;
  nb::object node;
  try {
    node = nb::cast(Node{call});
    nb::handle(static_cast<PyObject*>(user))[index](node);
  } catch (nb::python_error& error) {
    status = Call::fail(std::move(error), failure);
  } catch (const std::exception& error) {
    status = ferrule_fail(failure, error.what());
  }
  if (node.is_valid()) nb::inst_ptr<Node>(node)->call = nullptr;
  return status;
}

void release(void* user) {
  if (!nb::is_alive() || Py_IsInitialized() == 0) return;
  const nb::gil_scoped_acquire gil;
  Py_DECREF(static_cast<PyObject*>(user));
}

void register_operator(const char* domain, const char* name, const nb::tuple& functions) {
  nb::object kept = functions;
  call(ferrule_register_operator, domain, name, invoke<0>, functions[1].is_none() ? nullptr : invoke<1>,
       functions[2].is_none() ? nullptr : invoke<2>, 0U, static_cast<void*>(kept.ptr()), release);
  kept.release();
}

}  // namespace

void bind_operators(nb::module_& module) {
  nb::class_<Node>(module, "Node")
      .def("inputs", [](const Node& node) { return views(node.get()->inputs, node.get()->input_count); })
      .def("outputs", [](const Node& node) { return views(node.get()->outputs, node.get()->output_count); })
      .def("output_count", [](const Node& node) { return node.get()->output_count; })
      .def("attributes", attributes)
      .def("stream", [](const Node& node) { return reinterpret_cast<uintptr_t>(node.get()->stream); })
      .def("set_output",
           [](const Node& node, size_t index, ferrule_dtype dtype, const std::vector<int64_t>& shape) {
             check(ferrule_call_set_output(node.get(), index, dtype, shape.data(),
                                           static_cast<int32_t>(shape.size())));
           })
      .def("combine_sizes", [](const Node& node, ferrule_size_op op, int64_t a, int64_t b) {
        int64_t result = 0;
        check(ferrule_call_combine_sizes(node.get(), op, a, b, &result));
        return result;
      });
  module.attr("OPEN_SIZE_LIMIT") = FERRULE_OPEN_SIZE_LIMIT;
  module.def("register_operator", register_operator);
  module.def("unregister_operator",
             [](const char* domain, const char* name) { call(ferrule_unregister_operator, domain, name); });
}

}  // namespace ferrule::python

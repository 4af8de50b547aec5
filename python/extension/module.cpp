#include "module.hpp"

using namespace ferrule::python;

NB_MODULE(_core, module) {
  // What a daemon thread or another library holds at exit is no leak.
  nb::set_leak_warnings(false);
  bind_view(module);
  bind_program(module);
  bind_generate(module);
  bind_operators(module);
  module.def("version", ferrule_version);
  module.def("onnx_operator", [](size_t index) -> nb::object {
    const char* name = ferrule_onnx_operator(index);
    return name != nullptr ? nb::object(nb::str(name)) : nb::none();
  });
  module.def("describe_target",
             [](ferrule_target target) { return call_for_text(ferrule_target_describe, target); });
  module.def("synchronize", [] { call(ferrule_gpu_synchronize); });
  module.def("order_streams", [](uintptr_t earlier, uintptr_t later) {
    call(ferrule_gpu_order_streams, reinterpret_cast<void*>(earlier), reinterpret_cast<void*>(later));
  });
}

// Options, compiling and running.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "module.hpp"
#include "options.hpp"
#include "owner.hpp"
#include "view.hpp"

namespace ferrule::python {
namespace {

using Program = Owner<ferrule_program, ferrule_program_free>;

template <class... Values>
auto setter(ferrule_status (*set)(ferrule_options*, Values...)) {
  return [set](Options& options, Values... values) { check(set(options.handle, values...)); };
}

void set_input_shape(Options& options, const char* input,
                     const std::vector<std::tuple<int64_t, int64_t, nb::str>>& axes) {
  std::vector<ferrule_dim> dims;
  for (const auto& [min, max, name] : axes)
    dims.push_back({min, max, nb::len(name) > 0 ? name.c_str() : nullptr});
  check(
      ferrule_options_set_input_shape(options.handle, input, dims.data(), static_cast<int32_t>(dims.size())));
}

Program* compile_file(const nb::bytes& path, const Options& options) {
  auto program = std::make_unique<Program>();
  call(ferrule_compile, path.c_str(), options.handle, &program->handle);
  return program.release();
}

Program* compile_bytes(const nb::bytes& model, const Options& options) {
  auto program = std::make_unique<Program>();
  call(ferrule_compile_bytes, model.data(), model.size(), options.handle, &program->handle);
  return program.release();
}

nb::bytes save_bytes(const Program& program) {
  void* bytes = nullptr;
  size_t size = 0;
  call(ferrule_program_save_bytes, program.handle, &bytes, &size);
  const std::unique_ptr<void, void (*)(void*)> owner(bytes, ferrule_free);
  return nb::bytes(bytes, size);
}

template <auto port_at>
nb::list ports(const Program& program) {
  nb::list result;
  for (size_t index = 0; const ferrule_port* port = port_at(program.handle, index); ++index) {
    nb::list dims;
    for (int axis = 0; axis < port->rank; ++axis) {
      const ferrule_dim& dim = port->dims[axis];
      dims.append(nb::make_tuple(dim.min, dim.max, decoded(dim.name != nullptr ? dim.name : "")));
    }
    result.append(
        nb::make_tuple(decoded(port->name), port->dtype, port->rank >= 0 ? nb::object(dims) : nb::none()));
  }
  return result;
}

std::vector<ferrule_tensor> tensors_of(const nb::list& views) {
  std::vector<ferrule_tensor> tensors;
  tensors.reserve(views.size());
  for (const nb::handle view : views) {
    tensors.push_back(view.is_none() ? ferrule_tensor{} : nb::cast<const View&>(view).tensor);
  }
  return tensors;
}

void add_calibration_sample(Options& options, const nb::list& names, const nb::list& inputs) {
  std::vector<const char*> texts;
  for (const nb::handle name : names) texts.push_back(nb::cast<const char*>(name));
  const std::vector<ferrule_tensor> in = tensors_of(inputs);
  call(ferrule_options_add_calibration_sample, options.handle, texts.data(), in.data(),
       std::min(texts.size(), in.size()));
}

nb::list wide_nodes(const Program& program) {
  nb::list names;
  while (const char* name = ferrule_program_wide_node(program.handle, names.size()))
    names.append(decoded(name));
  return names;
}

/// Replaces each None among the outputs with a new view, which is on the GPU if an input is.
void run(const Program& program, const nb::list& inputs, const nb::list& outputs,
         std::optional<uintptr_t> stream) {
  const std::vector<ferrule_tensor> in = tensors_of(inputs);
  std::vector<ferrule_tensor> out = tensors_of(outputs);
  bool is_on_gpu = false;
  for (const ferrule_tensor& input : in) is_on_gpu |= input.memory == FERRULE_MEMORY_GPU;
  for (ferrule_tensor& output : out) {
    if (is_on_gpu && output.dtype == FERRULE_NONE) output.memory = FERRULE_MEMORY_GPU;
  }
  if (stream) {
    call(ferrule_run_async, program.handle, in.data(), in.size(), out.data(), out.size(),
         reinterpret_cast<void*>(*stream));
  } else {
    call(ferrule_run, program.handle, in.data(), in.size(), out.data(), out.size());
  }
  for (size_t index = 0; index < out.size(); ++index) {
    if (outputs[index].is_none()) outputs[index] = make_view(out[index]);
  }
}

nb::str profile(const Program& program, const nb::list& inputs, int64_t iterations) {
  const std::vector<ferrule_tensor> in = tensors_of(inputs);
  return call_for_text(ferrule_program_profile, program.handle, in.data(), in.size(), iterations);
}

}  // namespace

void bind_program(nb::module_& module) {
  nb::class_<Options>(module, "Options")
      .def(nb::init<>())
      .def("set_format", setter(ferrule_options_set_format))
      .def("set_target", setter(ferrule_options_set_target))
      .def("set_precision", setter(ferrule_options_set_precision))
      .def("set_fast_math", setter(ferrule_options_set_fast_math))
      .def("set_exhaustive_tune", setter(ferrule_options_set_exhaustive_tune))
      .def("set_threads", setter(ferrule_options_set_threads))
      .def("set_quantization", setter(ferrule_options_set_quantization))
      .def("set_weight_quantization", setter(ferrule_options_set_weight_quantization))
      .def("add_calibration_sample", add_calibration_sample)
      .def("set_calibration_folder",
           [](Options& options, const nb::bytes& path) {
             check(ferrule_options_set_calibration_folder(options.handle, path.c_str()));
           })
      .def("set_calibration_method", setter(ferrule_options_set_calibration_method))
      .def("set_input_shape", set_input_shape)
      .def("set_dim", setter(ferrule_options_set_dim))
      .def("set_default_dim", setter(ferrule_options_set_default_dim))
      .def("set_data_folder",
           [](Options& options, const nb::bytes& path) {
             check(ferrule_options_set_data_folder(options.handle, path.c_str()));
           })
      .def("add_tf_output", setter(ferrule_options_add_tf_output))
      .def("set_tf_channels_first", setter(ferrule_options_set_tf_channels_first))
      .def("set_note", setter(ferrule_options_set_note));
  nb::class_<Program>(module, "Program")
      .def("inputs", ports<ferrule_program_input>)
      .def("outputs", ports<ferrule_program_output>)
      .def("target", [](const Program& program) { return ferrule_program_target(program.handle); })
      .def("note", [](const Program& program) { return decoded(ferrule_program_note(program.handle)); })
      .def("wide_nodes", wide_nodes)
      .def("describe",
           [](const Program& program) { return call_for_text(ferrule_program_describe, program.handle); })
      .def("save", [](const Program& program,
                      const nb::bytes& path) { call(ferrule_program_save, program.handle, path.c_str()); })
      .def("save_bytes", save_bytes)
      .def("run", run, nb::arg(), nb::arg(), nb::arg().none())
      .def("wait", [](const Program& program) { call(ferrule_program_wait, program.handle); })
      .def("profile", profile);
  module.def("compile_file", compile_file);
  module.def("compile_bytes", compile_bytes);
}

}  // namespace ferrule::python

// Generators and generations.
#include <ferrule/generate.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include "module.hpp"
#include "options.hpp"
#include "owner.hpp"
#include "view.hpp"

namespace ferrule::python {
namespace {

using Generator = Owner<ferrule_generator, ferrule_generator_free>;
using Generation = Owner<ferrule_generation, ferrule_generation_free>;
using Tokens = std::vector<int64_t>;

Generator* open_generator(const nb::bytes& path, const std::optional<nb::bytes>& prompt_path,
                          const Options& options) {
  auto generator = std::make_unique<Generator>();
  call(ferrule_generator_create, path.c_str(), prompt_path ? prompt_path->c_str() : nullptr, options.handle,
       &generator->handle);
  return generator.release();
}

Generation* begin(const Generator& generator, int64_t max_tokens) {
  auto generation = std::make_unique<Generation>();
  check(ferrule_generation_create(generator.handle, max_tokens, &generation->handle));
  return generation.release();
}

template <auto add>
void add_tokens(const Generation& generation, const Tokens& tokens) {
  check(add(generation.handle, tokens.data(), tokens.size()));
}

Tokens next(const Generation& generation, size_t count) {
  Tokens tokens(count);
  call(ferrule_generation_next, generation.handle, tokens.data(), count);
  return tokens;
}

}  // namespace

void bind_generate(nb::module_& module) {
  nb::class_<Generation>(module, "Generation")
      .def("add_prompt", add_tokens<ferrule_generation_add_prompt>)
      .def("suppress", add_tokens<ferrule_generation_suppress>)
      .def("set_input",
           [](const Generation& generation, const char* name, const View& view) {
             call(ferrule_generation_set_input, generation.handle, name, &view.tensor);
           })
      .def("set_sampling",
           [](const Generation& generation, double temperature, int64_t top_k, double top_p, uint64_t seed) {
             check(ferrule_generation_set_sampling(generation.handle, temperature, top_k, top_p, seed));
           })
      .def("next", next);
  nb::class_<Generator>(module, "Generator").def("begin", begin);
  module.def("open_generator", open_generator, nb::arg(), nb::arg().none(), nb::arg());
}

}  // namespace ferrule::python

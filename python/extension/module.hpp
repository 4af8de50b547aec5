// ferrule._core: the C interface as it is, for the Python package alone. _core.pyi describes it.
#pragma once

#include "call.hpp"

namespace ferrule::python {

void bind_view(nb::module_& module);
void bind_program(nb::module_& module);
void bind_generate(nb::module_& module);
void bind_operators(nb::module_& module);

}  // namespace ferrule::python

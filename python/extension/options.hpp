#pragma once

#include "call.hpp"

namespace ferrule::python {

struct Options {
  Options() { check(ferrule_options_create(&handle)); }
  Options(const Options&) = delete;
  ~Options() { ferrule_options_free(handle); }

  ferrule_options* handle = nullptr;
};

}  // namespace ferrule::python

// The few calls that another library in the process would make. They need the card's context to be current.
#pragma once

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace ferrule::test {

template <class... Arguments>
void cuda(const char* name, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  const int result = reinterpret_cast<int (*)(Arguments...)>(dlsym(library, name))(arguments...);
  if (result != 0) throw std::runtime_error(std::string(name) + " failed with " + std::to_string(result));
}

}  // namespace ferrule::test

#include "target/cuda/driver/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <vector>

#include "base/error.hpp"

namespace ferrule::cuda {
namespace {

void* load(const std::string& path) { return dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL); }

std::vector<std::string> toolkits() {
  std::vector<std::string> roots = {"/usr/local/cuda", FERRULE_TOOLKIT};
  if (const char* home = std::getenv("CUDA_HOME"); home && *home) roots.insert(roots.begin(), home);
  return roots;
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& file, const std::string& what)
    : file_(file), handle_(load(file)) {
  if (handle_) return;
  const std::string reason = dlerror();
  for (const std::string& root : toolkits()) {
    for (const char* folder : {"lib64", "lib"}) {
      handle_ = load(format("{}/{}/{}", root, folder, file));
      if (handle_) return;
    }
  }
  fail("{} is missing ({}); install it, or add its folder to LD_LIBRARY_PATH", what, reason);
}

void SharedLibrary::load_sibling(const std::string& file) const {
  const link_map* map = nullptr;
  if (dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map)) != 0) return;
  const std::string path = map->l_name;
  load(path.substr(0, path.rfind('/') + 1) + file);
}

void* SharedLibrary::address(const char* name) const {
  void* found = dlsym(handle_, name);
  if (!found) fail("{} is too old: it has no {}", file_, name);
  return found;
}

}  // namespace ferrule::cuda

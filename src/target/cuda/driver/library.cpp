#include "target/cuda/driver/library.hpp"

#include <cuda.h>
#include <dlfcn.h>
#include <link.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/error.hpp"

namespace ferrule::cuda {
namespace {

void* load(const std::string& path) { return dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL); }

/// An installed wheel has this code in site-packages/ferrule/{bin,lib}, and NVIDIA's wheels beside it.
void* load_from_wheels(const std::string& file) {
  Dl_info self{};
  if (dladdr(reinterpret_cast<void*>(&load), &self) == 0) return nullptr;
  std::error_code ignored;
  // For the command itself, that name is only argv[0].
  const bool is_library = std::string_view(self.dli_fname).find("libferrule.so") != std::string_view::npos;
  const auto own = std::filesystem::canonical(is_library ? self.dli_fname : "/proc/self/exe", ignored);
  const auto prefix = own.parent_path().parent_path();
  if (!std::filesystem::exists(prefix / "py.typed", ignored)) return nullptr;
  for (const std::string& package : {format("cu{}", CUDA_VERSION / 1000), std::string("cudnn")}) {
    if (void* handle = load(prefix.parent_path() / "nvidia" / package / "lib" / file)) return handle;
  }
  return nullptr;
}

std::vector<std::string> toolkits() {
  std::vector<std::string> roots = {"/usr/local/cuda", FERRULE_TOOLKIT};
  if (const char* home = std::getenv("CUDA_HOME"); home && *home) roots.insert(roots.begin(), home);
  return roots;
}

}  // namespace

SharedLibrary::SharedLibrary(const std::string& file, const std::string& what)
    : file_(file), handle_(dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
  // PyTorch must live with whichever copy is loaded first, so its own comes before the system's.
  if (!handle_) handle_ = load_from_wheels(file);
  if (!handle_) handle_ = load(file);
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

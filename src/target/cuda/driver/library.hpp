// NVIDIA's libraries are loaded when first used, so that one binary serves machines with and without them.
#pragma once

#include <string>

namespace ferrule::cuda {

/// A library stays loaded for the life of the process.
class SharedLibrary {
 public:
  /// Looks for `file`, such as "libnvrtc.so.13", in the process, in NVIDIA's wheels, on the loader's path, in
  /// $CUDA_HOME, /usr/local/cuda and the build's toolkit. Else an InputError says that `what` is missing.
  SharedLibrary(const std::string& file, const std::string& what);

  /// A missing function is an InputError.
  template <class Signature>
  Signature* function(const char* name) const {
    return reinterpret_cast<Signature*>(address(name));
  }

  /// Loads `file` from this library's folder, if it is there, so that the library finds it by name alone.
  void load_sibling(const std::string& file) const;

 private:
  void* address(const char* name) const;

  std::string file_;
  void* handle_ = nullptr;
};

}  // namespace ferrule::cuda

/// Declares a member of a table of calls, which follows the table's `SharedLibrary library`. The vendor's
/// macros apply, so cuMemAlloc loads cuMemAlloc_v2.
#define FERRULE_IMPORT(call) FERRULE_IMPORT_EXPANDED(call)
// NOLINTNEXTLINE(bugprone-macro-parentheses): `call` is a declarator.
#define FERRULE_IMPORT_EXPANDED(call) decltype(&::call) call = library.function<decltype(::call)>(#call)

// Crossing between Python and the library: the GIL, Ctrl-C and errors.
#pragma once

#include <ferrule/ferrule.h>
#include <nanobind/nanobind.h>

#include <optional>

namespace ferrule::python {

namespace nb = nanobind;

/// One call of the library, during which other Python threads run and Ctrl-C is heard.
class Call {
 public:
  Call();
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  /// Takes the GIL back, and raises the exception of a status other than FERRULE_OK.
  void finish(ferrule_status status);

  /// Makes a callback's exception the cause of the failure of this thread's call. Needs the GIL.
  static ferrule_status fail(nb::python_error error, ferrule_status status);

 private:
  static int check_signals(void* call, const char* stage);

  Call* outer_;
  PyThreadState* thread_;
  std::optional<nb::python_error> cause_;
};

/// Calls a function of the C interface without the GIL.
template <class Function, class... Arguments>
void call(Function function, Arguments... arguments) {
  Call scope;
  scope.finish(function(arguments...));
}

/// For a call that is quick and takes no lock.
void check(ferrule_status status);

/// A model's names need not be UTF-8.
nb::str decoded(const char* text);

/// Calls a function whose last parameter receives text.
template <class Function, class... Arguments>
nb::str call_for_text(Function function, Arguments... arguments) {
  char* text = nullptr;
  call(function, arguments..., &text);
  nb::str result = decoded(text);
  ferrule_free(text);
  return result;
}

}  // namespace ferrule::python

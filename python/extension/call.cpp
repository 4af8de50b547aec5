#include "call.hpp"

#include <cxxabi.h>
#include <unistd.h>

#include <cstring>
#include <utility>

namespace ferrule::python {
namespace {

thread_local Call* current_call = nullptr;

/// Python ends a daemon thread that wants the GIL during exit by unwinding it, which would abort the process.
template <class Take>
auto take_gil(Take take) {
  try {
    return take();
  } catch (abi::__forced_unwind&) {
    for (;;) pause();
  }
}

const char* error_class(ferrule_status status) {
  switch (status) {
    case FERRULE_INPUT_ERROR: return "InputError";
    case FERRULE_RUN_ERROR: return "RunError";
    case FERRULE_OUT_OF_MEMORY: return "OutOfMemoryError";
    default: return "InternalError";
  }
}

[[noreturn]] void raise_error(ferrule_status status, nb::handle cause) {
  const nb::str message = decoded(ferrule_last_error());
  const nb::object type = nb::module_::import_("ferrule._errors").attr(error_class(status));
  const nb::object error = type(message);
  if (cause) error.attr("__cause__") = cause;
  PyErr_SetObject(type.ptr(), error.ptr());
  throw nb::python_error();
}

}  // namespace

Call::Call() : outer_(std::exchange(current_call, this)), thread_(PyEval_SaveThread()) {
  ferrule_set_progress_callback(check_signals, this);
}

void Call::finish(ferrule_status status) {
  current_call = outer_;
  ferrule_set_progress_callback(outer_ != nullptr ? check_signals : nullptr, outer_);
  take_gil([&] { PyEval_RestoreThread(thread_); });
  if (!cause_) return check(status);
  // What a signal's handler raised, and KeyboardInterrupt or SystemExit from anywhere, pass as they are.
  if (status == FERRULE_OK || status == FERRULE_CANCELLED || !cause_->matches(PyExc_Exception)) {
    throw std::move(*cause_);
  }
  raise_error(status, cause_->value());
}

ferrule_status Call::fail(nb::python_error error, ferrule_status status) {
  const nb::object text = nb::steal(PyObject_Repr(error.value().ptr()));
  const char* message = text.is_valid() ? PyUnicode_AsUTF8(text.ptr()) : nullptr;
  PyErr_Clear();
  if (current_call != nullptr) current_call->cause_.emplace(std::move(error));
  return ferrule_fail(status, message != nullptr ? message : "a Python exception");
}

int Call::check_signals(void* call, const char* /*stage*/) {
  std::optional<nb::python_error>& cause = static_cast<Call*>(call)->cause_;
  const PyGILState_STATE state = take_gil(PyGILState_Ensure);
  if (PyErr_CheckSignals() != 0) cause.emplace();
  PyGILState_Release(state);
  return cause ? 1 : 0;
}

void check(ferrule_status status) {
  if (status != FERRULE_OK) raise_error(status, {});
}

nb::str decoded(const char* text) {
  PyObject* result = PyUnicode_DecodeUTF8(text, std::strlen(text), "backslashreplace");
  if (result == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(result);
}

}  // namespace ferrule::python

#include "capi/status.hpp"

#include <cstdlib>
#include <cstring>

#include "base/out_of_memory.hpp"
#include "base/progress.hpp"
#include "target/cuda/cuda.hpp"

namespace ferrule::capi {
namespace {

thread_local std::string last_error;
thread_local uint64_t failure_count = 0;

}  // namespace

ferrule_status report_exception() noexcept {
  try {
    throw;
  } catch (const InputError& error) {
    return ferrule_fail(FERRULE_INPUT_ERROR, error.what());
  } catch (const OutOfMemory& error) {
    return ferrule_fail(FERRULE_OUT_OF_MEMORY, error.what());
  } catch (const std::bad_alloc&) {
    return ferrule_fail(FERRULE_OUT_OF_MEMORY, "out of memory");
  } catch (const RunError& error) {
    return ferrule_fail(FERRULE_RUN_ERROR, error.what());
  } catch (const Cancelled& error) {
    return ferrule_fail(FERRULE_CANCELLED, error.what());
  } catch (const std::exception& error) {
    return ferrule_fail(FERRULE_INTERNAL_ERROR, error.what());
  } catch (...) {
    return ferrule_fail(FERRULE_INTERNAL_ERROR, "an exception of an unknown type");
  }
}

void end_call() noexcept { cuda::restore_callers_context(); }

void call_back(const std::function<ferrule_status()>& function) {
  const uint64_t failures_before = failure_count;
  const ferrule_status status = function();
  if (status == FERRULE_OK) return;
  const std::string message =
      failure_count != failures_before ? last_error : format("its function failed with status {}", status);
  switch (status) {
    case FERRULE_INPUT_ERROR: throw InputError(message);
    case FERRULE_OUT_OF_MEMORY: throw OutOfMemory(message);
    case FERRULE_CANCELLED: throw Cancelled();
    default: throw RunError(message);
  }
}

char* give_away(std::string_view bytes) {
  auto* copy = static_cast<char*>(std::malloc(bytes.size() + 1));
  if (copy == nullptr) throw std::bad_alloc();
  copy[bytes.copy(copy, bytes.size())] = 0;
  return copy;
}

}  // namespace ferrule::capi

using namespace ferrule::capi;

const char* ferrule_last_error() { return last_error.c_str(); }

ferrule_status ferrule_fail(ferrule_status status, const char* message) {
  ++failure_count;
  try {
    last_error = message != nullptr ? message : "";
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return status;
}

void ferrule_free(void* memory) { std::free(memory); }

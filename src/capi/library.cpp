// The calls about the library as a whole.
#include <algorithm>

#include "base/progress.hpp"
#include "capi/options.hpp"
#include "capi/status.hpp"

using namespace ferrule;
using namespace ferrule::capi;

const char* ferrule_version() { return FERRULE_VERSION; }

const char* ferrule_onnx_operator(size_t index) {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> sorted = onnx::supported_operators();
    std::ranges::sort(sorted);
    return sorted;
  }();
  return index < names.size() ? names[index].c_str() : nullptr;
}

void ferrule_set_progress_callback(ferrule_progress_callback callback, void* user) {
  if (callback == nullptr) return set_progress_callback(nullptr);
  set_progress_callback([callback, user](const char* stage) { return callback(user, stage) != 0; });
}

ferrule_status ferrule_target_describe(ferrule_target target, char** text) {
  return guarded([&] {
    char*& result = required(text, "text");
    result = give_away(open_target(target_kind(target))->device().description());
  });
}

ferrule_status ferrule_gpu_synchronize() {
  return guarded([] { open_target(TargetKind::Gpu)->device().synchronize(); });
}

ferrule_status ferrule_gpu_order_streams(void* earlier, void* later) {
  return guarded([&] { open_target(TargetKind::Gpu)->device().order_streams(earlier, later); });
}

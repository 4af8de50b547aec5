#include "base/nvtx.hpp"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

namespace ferrule {
namespace {

nvtxDomainHandle_t domain() {
  static auto* const handle = nvtxDomainCreateA("Ferrule");
  return handle;
}

}  // namespace

bool has_nvtx() { return true; }

NvtxRange::NvtxRange(const char* name) {
  nvtxEventAttributes_t event = {};
  event.version = NVTX_VERSION;
  event.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  event.messageType = NVTX_MESSAGE_TYPE_ASCII;
  event.message.ascii = name;
  nvtxDomainRangePushEx(domain(), &event);
}

NvtxRange::~NvtxRange() { nvtxDomainRangePop(domain()); }

}  // namespace ferrule
#else
namespace ferrule {

bool has_nvtx() { return false; }
NvtxRange::NvtxRange(const char* /*name*/) {}
NvtxRange::~NvtxRange() = default;

}  // namespace ferrule
#endif

#include "target/cuda/driver/nvrtc.hpp"

#include <cuda.h>
#include <nvrtc.h>

#include "base/error.hpp"
#include "target/cuda/driver/library.hpp"

namespace ferrule::cuda {
namespace {

struct Nvrtc {
  SharedLibrary library{format("libnvrtc.so.{}", CUDA_VERSION / 1000), "NVRTC, the CUDA toolkit's compiler,"};
  FERRULE_IMPORT(nvrtcVersion);
  FERRULE_IMPORT(nvrtcGetErrorString);
  FERRULE_IMPORT(nvrtcCreateProgram);
  FERRULE_IMPORT(nvrtcDestroyProgram);
  FERRULE_IMPORT(nvrtcCompileProgram);
  FERRULE_IMPORT(nvrtcGetProgramLogSize);
  FERRULE_IMPORT(nvrtcGetProgramLog);
  FERRULE_IMPORT(nvrtcGetPTXSize);
  FERRULE_IMPORT(nvrtcGetPTX);
  FERRULE_IMPORT(nvrtcGetCUBINSize);
  FERRULE_IMPORT(nvrtcGetCUBIN);
  std::pair<int, int> version;

  Nvrtc() {
    check(nvrtcVersion(&version.first, &version.second), "nvrtcVersion");
    library.load_sibling(format("libnvrtc-builtins.so.{}.{}", version.first, version.second));
  }

  void check(nvrtcResult result, const char* call) const {
    if (result != NVRTC_SUCCESS) fail<RunError>("{} failed: {}", call, nvrtcGetErrorString(result));
  }
};

const Nvrtc& nvrtc() {
  static const Nvrtc calls;
  return calls;
}

std::vector<std::string> flags_for(int architecture, NvrtcStage stage) {
  // Hopper's own instructions need its "a" target.
  std::vector<std::string> flags = {
      format("--gpu-architecture={}_{}{}", stage == NvrtcStage::Ptx ? "compute" : "sm", architecture,
             architecture == 90 ? "a" : ""),
      "--std=c++20", "--device-as-default-execution-space", "--ptxas-options=--warn-on-spills",
      // Unused names and comparisons of unsigned values with zero are normal in generated and generic code.
      "--diag-suppress=177,186,550"};
  // Leaves out the declarations of textures and the device runtime.
  if (nvrtc().version >= std::pair(12, 4)) flags.emplace_back("--minimal");
  // We keep our own cache, and NVRTC's would ignore our settings.
  if (nvrtc().version >= std::pair(12, 9)) flags.emplace_back("--no-cache");
  return flags;
}

class Program {
 public:
  explicit Program(const std::string& text) {
    std::vector<const char*> names, texts;
    for (const EmbeddedFile& header : kernel_headers()) {
      names.push_back(header.name);
      texts.push_back(header.text);
    }
    nvrtc().check(nvrtc().nvrtcCreateProgram(&handle_, text.c_str(), "batch.cu",
                                             static_cast<int>(names.size()), texts.data(), names.data()),
                  "nvrtcCreateProgram");
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() { nvrtc().nvrtcDestroyProgram(&handle_); }

  nvrtcResult compile(const std::vector<std::string>& flags) {
    std::vector<const char*> pointers;
    pointers.reserve(flags.size());
    for (const std::string& flag : flags) pointers.push_back(flag.c_str());
    return nvrtc().nvrtcCompileProgram(handle_, static_cast<int>(pointers.size()), pointers.data());
  }

  std::string log() const {
    return text(nvrtc().nvrtcGetProgramLogSize, nvrtc().nvrtcGetProgramLog, "nvrtcGetProgramLog");
  }
  std::string ptx() const { return text(nvrtc().nvrtcGetPTXSize, nvrtc().nvrtcGetPTX, "nvrtcGetPTX"); }
  std::string cubin() const {
    return bytes(nvrtc().nvrtcGetCUBINSize, nvrtc().nvrtcGetCUBIN, "nvrtcGetCUBIN");
  }

 private:
  using GetSize = nvrtcResult (*)(nvrtcProgram, size_t*);
  using Get = nvrtcResult (*)(nvrtcProgram, char*);

  std::string bytes(GetSize get_size, Get get, const char* call) const {
    size_t size = 0;
    nvrtc().check(get_size(handle_, &size), call);
    std::string result(size, '\0');
    if (size > 0) nvrtc().check(get(handle_, result.data()), call);
    return result;
  }

  std::string text(GetSize get_size, Get get, const char* call) const {
    std::string result = bytes(get_size, get, call);
    while (!result.empty() && (result.back() == '\0' || result.back() == '\n')) result.pop_back();
    return result;
  }

  nvrtcProgram handle_ = nullptr;
};

}  // namespace

bool has_nvrtc() {
  try {
    nvrtc();
    return true;
  } catch (const InputError&) {
    return false;
  }
}

NvrtcOutput compile_with_nvrtc(const Batch& batch, int architecture, NvrtcStage stage) {
  Program program(translation_unit(batch));
  const nvrtcResult result = program.compile(flags_for(architecture, stage));
  if (result == NVRTC_ERROR_COMPILATION) fail<InternalError>("NVRTC rejects a kernel:\n{}", program.log());
  if (result != NVRTC_SUCCESS) {
    fail<RunError>("nvrtcCompileProgram failed for sm_{}: {}\n{}", architecture,
                   nvrtc().nvrtcGetErrorString(result), program.log());
  }
  return {program.ptx(), program.cubin(), program.log()};
}

Toolchain nvrtc_toolchain(int architecture, LogLevel warning_level) {
  const auto [major, minor] = nvrtc().version;
  return {format("NVRTC {}.{} {}", major, minor, join(flags_for(architecture, NvrtcStage::Cubin), " ")),
          [=](const Batch& batch) {
            NvrtcOutput output = compile_with_nvrtc(batch, architecture);
            if (!output.log.empty()) log(warning_level, "NVRTC: {}", output.log);
            return std::move(output.cubin);
          }};
}

}  // namespace ferrule::cuda

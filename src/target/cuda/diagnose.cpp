#include "target/cuda/diagnose.hpp"

#include <cuda.h>
#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/error.hpp"
#include "target/cuda/driver/library.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

using enum Finding::State;

constexpr int cuda_major = CUDA_VERSION / 1000;
constexpr const char* use_the_cpu = "until then, models run on the CPU";

/// Only calls that every driver has, so that an old one can still be described.
struct AnyDriver {
  SharedLibrary library{"libcuda.so.1", "the NVIDIA driver"};
  FERRULE_IMPORT(cuInit);
  FERRULE_IMPORT(cuDriverGetVersion);
  FERRULE_IMPORT(cuGetErrorName);
  FERRULE_IMPORT(cuDeviceGetCount);
  FERRULE_IMPORT(cuDeviceGet);
  FERRULE_IMPORT(cuDeviceGetName);
  FERRULE_IMPORT(cuDeviceGetAttribute);
  FERRULE_IMPORT(cuDeviceTotalMem);
};

template <class Function>
std::string file_of(Function* function) {
  Dl_info place = {};
  return dladdr(reinterpret_cast<void*>(function), &place) != 0 ? place.dli_fname : "an unknown file";
}

/// The loader's own words, which the error holds in brackets before its advice.
std::string cause_of(const InputError& error) {
  const std::string message = error.what();
  const size_t open = message.find(" ("), close = message.rfind("); ");
  return open < close && close != message.npos ? message.substr(open + 2, close - open - 2) : message;
}

bool has_nvidia_card_on_the_bus() {
  const auto first_word = [](const std::filesystem::path& path) {
    std::string word;
    std::ifstream(path) >> word;
    return word;
  };
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator("/sys/bus/pci/devices", unreadable)) {
    const bool is_display = first_word(entry.path() / "class").starts_with("0x03");
    if (is_display && first_word(entry.path() / "vendor") == "0x10de") return true;
  }
  return false;
}

std::string fix_for_no_driver() {
  const std::string install = format(
      "install NVIDIA's driver for CUDA {} or later; in a container, pass the GPU in (docker run --gpus all)",
      cuda_major);
  return has_nvidia_card_on_the_bus() ? "this machine has an NVIDIA card: " + install
                                      : "none, as no NVIDIA card is in sight. If there is one, " + install;
}

std::string fix_for_no_card(CUresult result) {
  if (result == CUDA_ERROR_STUB_LIBRARY)
    return "that file is the toolkit's stub: take its folder out of LD_LIBRARY_PATH";
  if (result == CUDA_ERROR_SYSTEM_DRIVER_MISMATCH)
    return "the kernel's module is of another version than the library: reboot, or install the driver again";
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES"))
    return format("CUDA_VISIBLE_DEVICES is {}: unset it, or name a card that nvidia-smi lists",
                  quote(visible));
  return format("see whether nvidia-smi lists a card; {}", use_the_cpu);
}

Finding describe_card(const AnyDriver& driver, int ordinal) {
  const std::string subject = format("Card {}", ordinal);
  CUdevice device = 0;
  std::array<char, 256> name = {};
  size_t bytes = 0;
  if (driver.cuDeviceGet(&device, ordinal) != CUDA_SUCCESS ||
      driver.cuDeviceGetName(name.data(), name.size() - 1, device) != CUDA_SUCCESS ||
      driver.cuDeviceTotalMem(&bytes, device) != CUDA_SUCCESS) {
    return {Faulty, subject, "the driver cannot describe it", "see what nvidia-smi says of it"};
  }
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    driver.cuDeviceGetAttribute(&value, which, device);
    return value;
  };
  const int architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                           attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  const std::string text = format("{} (sm_{}), {} multiprocessors, {} MiB", name.data(), architecture,
                                  attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT), bytes >> 20);
  if (ordinal > 0) return {Fine, subject, text + "; unused unless CUDA_VISIBLE_DEVICES puts it first"};
  if (architecture >= 80) return {Fine, subject, text};
  return {Absent, subject, text + ", is too old",
          format("put a card of sm_80 or later first in CUDA_VISIBLE_DEVICES; {}", use_the_cpu)};
}

Findings describe_driver() {
  const AnyDriver driver;
  int version = 0, count = 0;
  driver.cuDriverGetVersion(&version);
  Findings findings = {
      {Fine, "Driver",
       format("for CUDA {}.{}, in {}", version / 1000, version % 1000 / 10, file_of(driver.cuInit))}};
  if (version / 1000 < cuda_major) {
    findings[0].state = Faulty;
    findings[0].fix = format("update the driver: this build needs one for CUDA {} or later", cuda_major);
  }

  CUresult result = driver.cuInit(0);
  if (result == CUDA_ERROR_STUB_LIBRARY)
    return {{Faulty, "Driver", file_of(driver.cuInit), fix_for_no_card(result)}};
  if (result == CUDA_SUCCESS) result = driver.cuDeviceGetCount(&count);
  for (int ordinal = 0; ordinal < count; ++ordinal) findings.push_back(describe_card(driver, ordinal));
  if (count > 0) return findings;
  if (result == CUDA_SUCCESS) result = CUDA_ERROR_NO_DEVICE;
  const char* name = nullptr;
  driver.cuGetErrorName(result, &name);
  findings.push_back({result == CUDA_ERROR_NO_DEVICE ? Absent : Faulty, "Card",
                      format("the driver finds none ({})", name != nullptr ? name : std::to_string(result)),
                      fix_for_no_card(result)});
  return findings;
}

/// `describe` gives its version and its file.
Finding describe_library(const std::string& name, const std::string& file, std::string_view package,
                         std::string_view loss, std::string (*describe)(const SharedLibrary&)) {
  try {
    return {Fine, name, describe(SharedLibrary(file, name))};
  } catch (const InputError& error) {
    return {
        Absent, name, format("{}; without it {}", cause_of(error), loss),
        format(
            "install {}, and add the folder of {} to LD_LIBRARY_PATH; or install the Python package with its "
            "[cuda] extra",
            package, file)};
  }
}

std::string describe_nvrtc(const SharedLibrary& library) {
  auto* get = library.function<int(int*, int*)>("nvrtcVersion");
  int major = 0, minor = 0;
  get(&major, &minor);
  return format("{}.{}, in {}", major, minor, file_of(get));
}

std::string describe_version(size_t (*get)()) {
  return format("{}, in {}", library_version("", get()).substr(1), file_of(get));
}

}  // namespace

Findings diagnose() {
  Findings findings;
  try {
    findings = describe_driver();
  } catch (const InputError& error) {
    findings = {{Absent, "Driver", cause_of(error), fix_for_no_driver()}};
  }
  const std::string toolkit = format("the CUDA {} toolkit", cuda_major);
  findings.push_back(describe_library("NVRTC", format("libnvrtc.so.{}", cuda_major), toolkit,
                                      "no model runs on a GPU", describe_nvrtc));
  findings.push_back(
      describe_library("cuBLASLt", format("libcublasLt.so.{}", cuda_major), toolkit,
                       "matrix products on a GPU are slower", [](const SharedLibrary& library) {
                         return describe_version(library.function<size_t()>("cublasLtGetVersion"));
                       }));
  findings.push_back(describe_library("cuDNN", "libcudnn.so.9", format("cuDNN 9 for CUDA {}", cuda_major),
                                      "convolutions on a GPU are slower", [](const SharedLibrary& library) {
                                        return describe_version(
                                            library.function<size_t()>("cudnnGetVersion"));
                                      }));
  return findings;
}

}  // namespace ferrule::cuda

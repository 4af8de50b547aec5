// What libFuzzer calls. It leaves flags with two dashes alone, so `--reader=NAME` can choose the reader.
#include <cstdint>
#include <span>

#include "api/saved/stamp.hpp"
#include "readers.hpp"

namespace {
std::string_view reader;
}

// Fixed, so that a corpus of saved programs outlasts a build.
std::string_view ferrule::release_version() { return "0"; }
std::string_view ferrule::source_digest() {
  static const std::string zeros(64, '0');
  return zeros;
}

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  constexpr std::string_view flag = "--reader=";
  for (const std::string_view word : std::span(*argv, *argc)) {
    if (word.starts_with(flag)) reader = word.substr(flag.size());
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  ferrule::fuzz::feed(reader, {reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)

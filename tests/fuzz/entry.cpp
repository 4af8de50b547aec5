// What libFuzzer calls. It leaves flags with two dashes alone, so `--reader=NAME` can choose the reader.
#include <cstdint>
#include <span>

#include "readers.hpp"

namespace {
std::string_view reader;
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

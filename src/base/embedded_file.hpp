#pragma once

namespace ferrule {

/// A text file that the build put into the library: see cmake/embed.cmake.
struct EmbeddedFile {
  const char* name;
  const char* text;
};

}  // namespace ferrule

#pragma once

#include "tune/solver.hpp"

namespace ferrule {

/// The release, and a digest of the sources that it was built from. The build generates these two.
std::string_view release_version();
std::string_view source_digest();

/// What a saved cache was made by and for.
struct Stamp {
  std::string version, sources, device, libraries;

  static Stamp of(const Target& target);
  /// Why its cache is of no use to this build on that target.
  std::optional<std::string> staleness_on(const Target& target) const;
};

}  // namespace ferrule

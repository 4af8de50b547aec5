#pragma once

#include "target/cpu/tiles/program.hpp"

namespace ferrule::cpu {

/// A region with known sizes, ready to run: a program for each of its pieces, all shared by one team of
/// threads.
class Tiles {
 public:
  Tiles(const Region& region, const Host& host);

  void run(const Arguments& arguments) const;
  int64_t workspace_bytes() const { return shares_.workspace_bytes(); }
  /// The tiles of the costliest piece.
  std::string describe() const;

 private:
  const Simd& simd_;
  std::vector<TileProgram> programs_;
  Shares shares_;
};

}  // namespace ferrule::cpu

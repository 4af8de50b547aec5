#pragma once

#include "base/tensor.hpp"

namespace ferrule {

/// A caller's dense tensor: on the host, or else on the device of the program that gets it.
struct Borrowed {
  DType dtype = DType::F32;
  std::span<const int64_t> shape;
  std::byte* data = nullptr;
  int64_t bytes = 0;
  bool is_on_host = true;

  bool overlaps(const Borrowed& other) const {
    const auto mine = reinterpret_cast<uintptr_t>(data), theirs = reinterpret_cast<uintptr_t>(other.data);
    return bytes > 0 && other.bytes > 0 && mine < theirs + other.bytes && theirs < mine + bytes;
  }
  /// Owns nothing. Only for one on the host may its elements be read.
  Tensor tensor() const { return {dtype, {shape.begin(), shape.end()}, {std::shared_ptr<void>(), data}}; }
};

}  // namespace ferrule

#pragma once

#include "target/cpu/bytes/kernels.hpp"
#include "target/cpu/gemm/gemm.hpp"

namespace ferrule::cpu {

/// The left operand of a product of bytes, as rows of unsigned quads. A matrix is an image of one line under
/// a window of one tap.
class Patches {
 public:
  explicit Patches(const Problem& contraction);

  /// Signed codes are read 128 higher.
  bool is_signed() const { return x_.type.dtype() == DType::I8; }
  /// The bytes of the padded copy that is read in place of the input, or 0.
  int64_t staged_bytes() const { return staged_bytes_; }
  int64_t staged_lines() const { return Lattice{{padded_.begin(), padded_.end() - 2}}.size(); }
  void stage(const void* input, int64_t first_line, int64_t end_line, uint8_t* staged) const;
  const uint8_t* in(const void* input) const { return x_.in(input).data<uint8_t>(); }

  int64_t groups = 1;
  bool depthwise = false;
  /// Of one group.
  int64_t channels = 0;
  /// A row is segments of this many weights, each padded to whole quads.
  int64_t segment = 0;
  Lattice rows;
  std::vector<Run> runs;

 private:
  StaticView x_;
  /// For each axis of x.
  Ints before_, padded_;
  int64_t staged_bytes_ = 0;
};

}  // namespace ferrule::cpu

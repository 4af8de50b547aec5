#pragma once

#include "target/cpu/bytes/kernels.hpp"

#include "target/cpu/operands.hpp"

namespace ferrule::cpu {

/// The epilogue of a sum of bytes: integer addends, then as much as a Requantization can do, then the rest.
struct ByteEpilogue {
  /// A load whose rows are evenly spaced, or else a literal.
  struct Operand {
    std::optional<RowAccess> access = std::nullopt;
    double literal = 0;

    bool is_same_in_all_rows() const { return !access || access->pitch == 0; }
  };

  /// Nothing if the sums are used in another way, or an Epilogue cannot run the rest.
  static std::optional<ByteEpilogue> of(const Problem& contraction);

  std::vector<Operand> addends;
  /// If not, the i32 sums are stored.
  bool converts = false;
  Operand scale = {.literal = 1}, bias, residual;
  Requantization steps;
  /// Its Result is what `steps` give, in f32.
  std::optional<Region> rest;
  RowAccess store;
};

}  // namespace ferrule::cpu

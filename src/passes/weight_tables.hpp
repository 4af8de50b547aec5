// Recipes for the tables that PackedMatMul reads. No weight is touched until its table is loaded.
#pragma once

#include "passes/stored_weights.hpp"

namespace ferrule {

/// Holds exactly the weights of the parts, one part after another.
Blob table_of(const std::vector<CodedWeights>& parts);

/// The format in which `rounded_table` leaves weights of this many bits.
WeightFormat rounded_format(int64_t bits, int64_t group);

/// Float weights rounded so that `run` neighbours share their factors. `format.group` is within the run.
/// A run with an infinity or a NaN becomes all NaN.
Blob rounded_table(const StoredMatrix& weights, const WeightFormat& format, int64_t run);

}  // namespace ferrule

// A kernel for every scalar function: a vector one where there is one, else a plain loop.
#pragma once

#include "target/cpu/simd/simd.hpp"

namespace ferrule::cpu {

/// The type in which kernels hold values of `type`: F32 (bools too), F64, U64, or I64 for other integers.
DType held_as(DType type);

/// `held` is the operands' type. Conditions and the results of tests are F32.
MapKernel map_kernel(const Simd& simd, Fn fn, DType held);
FoldKernel fold_kernel(const Simd& simd, ReduceKind kind, DType held);
/// Division of I64 as `floor_div` in sym/dim.hpp.
MapKernel floor_division_kernel();

}  // namespace ferrule::cpu

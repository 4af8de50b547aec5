// The functions of kernels/math.cuh, with the reference for each.
#pragma once

#include <optional>

#include "ops/scalar.hpp"
#include "target/cuda/driver/gpu.hpp"

namespace ferrule::cuda {

struct MathFunction {
  /// In namespace math.
  std::string name;
  /// Itself, or for a function that is not in the table, one of the same arity and types.
  Fn fn;
  /// The formula of a function that is not in the table.
  double (*formula)(double x, double y) = nullptr;

  /// The type in which operands of `type` are computed, if the function takes them.
  std::optional<DType> computed_in(DType type) const;
  /// The exact answer, rounded once.
  Tensor expected(const Tensor& x, const Tensor& y) const;
};

const std::vector<MathFunction>& math_functions();

/// Applies the function to `count` elements of buffers 0 and 1 once for each width, and writes a row of
/// buffer 2 for each. Width 0 means scalars. The condition of `where` is x < y. The result's type is
/// asserted. `declarations` is as for `test_kernel`.
KernelSource math_kernel(const MathFunction& function, std::string_view type, std::string_view result,
                         int64_t count, const std::vector<int>& widths, const std::string& declarations = "");

}  // namespace ferrule::cuda

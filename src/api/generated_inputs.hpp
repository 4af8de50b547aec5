// Values for the inputs that the user does not give.
#pragma once

#include "ir/graph.hpp"

namespace ferrule {

/// For each input, by name, the number below which its integers are generated: the smallest extent that they
/// index unchanged, or else 2, which suits a mask and survives most arithmetic on the way to an index.
std::map<std::string, int64_t> index_limits(const Graph& graph, const Bindings& bindings);

/// Floats in [-1, 1) or integers in [0, limit), which depend on nothing but the arguments.
Tensor generated_tensor(std::string_view name, DType dtype, const Shape& shape, int64_t limit);
Tensor filled_tensor(DType dtype, const Shape& shape, int64_t value);

}  // namespace ferrule

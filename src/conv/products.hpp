// A convolution's sum of products, seen as a batch of matrix products.
//
// Every term has an image, a group, a place of the window, a tap, and a channel and filter of that group.
// Each of these is an index variable, and each tensor is an offset in them. A matrix product is then only a
// choice of which variables make up its batch, rows, depth and columns.
#pragma once

#include "conv/staged.hpp"

namespace ferrule::conv {

/// A tensor's element for each term. It is 0 where a guard fails.
struct Access {
  Buffer buffer;
  DType dtype;
  Dim offset;
  Dims guards = {};
  bool is_constant = false;
};

struct Terms {
  explicit Terms(const ConvProblem& conv);

  /// Turns the outermost variable of the pixels into a symbol, one of the `slices`.
  /// False if there is none: slices must write different results, and have a known and modest number.
  bool slice(Direction direction);

  Dims slices;
  Dim image, group, filter, channel;
  Dims places, taps;
  Access input0, input1;
  /// Where each term is added to the result.
  Dims result_point;
};

/// Each list of variables is one axis, in row-major order, but each variable of the batch is an axis.
struct Arrangement {
  Dims batch, rows, depth, columns;
  Access left, right;

  Dims result_variables() const;
  Dims result_shape() const;
};

/// The one for channels-last tensors, which can serve any, and then that for channels-first ones, if any.
std::vector<Arrangement> arrangements(const ConvProblem& conv, const Terms& terms);

/// With one tap, no stride and no padding, so that x and y have the same pixels.
bool is_pointwise(const ConvProblem& conv);

/// The operand in place, if that is strided matrices.
std::optional<View> as_matrices(const Access& access, const Dims& batch, const Dims& rows,
                                const Dims& columns);

/// The convolution's epilogue as the product's, if the product's elements are the result's, in order.
std::optional<Region> as_product_epilogue(const ConvProblem& conv, const Terms& terms,
                                          const Arrangement& arrangement);

}  // namespace ferrule::conv

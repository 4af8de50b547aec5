// A Problem is one step's work as canonical data: operator, sizes, strides, types, epilogue and numerics.
#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "ops/ops.hpp"
#include "ops/packed_matmul.hpp"
#include "region/region.hpp"

namespace ferrule {

/// A strided window on one of a step's inputs, in elements. A stride may be 0 or negative; that of an axis of
/// size 1 is 0.
struct View {
  DType dtype = DType::F32;
  Dims shape, strides;
  Dim offset = 0;
  /// The buffer is a constant, so a solver may ask for it packed.
  bool is_constant = false;

  static View dense(const Type& type);
  int rank() const { return static_cast<int>(shape.size()); }
  /// Row-major with no gaps, from `offset` on.
  bool is_dense() const;
};

// A contraction's operands are inputs 0 and 1. Its epilogue is a region with no row, whose space is the
// result's shape less the axes of size 1. It reads further inputs, and ends by storing the result in output
// 0. Its Result has the `accumulator_type` of the operands.

/// F32 for narrow floats, I32 for 8-bit integers when the result is I32, and otherwise the operands' type.
DType accumulator_type(DType operands, DType result);

/// The epilogue that only stores a result of these operands, at the strides of `result`.
Region plain_epilogue(DType operands, const View& result);

/// The output is dense.
struct MatMulProblem {
  View a, b;
  Region epilogue;
  Dims result_shape() const;
};

/// A product whose two halves meet in its epilogue, as in a gated unit. The epilogue's space has half of the
/// columns, and the Result of slot 1 is that of the second half.
struct GatedProblem {
  MatMulProblem product;
};

/// A product of two matrices whose input 1 is a constant table of weights, for which `product.b` only gives
/// the shape.
struct PackedProblem {
  MatMulProblem product;
  WeightFormat format;
  /// Allows `product.a` to be rounded to 8 bits.
  bool is_coarse = false;
  /// The epilogue is as in a GatedProblem.
  bool is_gated = false;
};

enum class Direction { Forward, BackwardData, BackwardWeights };

/// `y = conv(x, w)`, or one of its gradients. Shapes are listed channels last, as for Conv, whatever the
/// order in memory. The result may be some of the channels of a wider buffer, whose others stay as they are.
///
///   direction        input 0   input 1   result
///   Forward          x         w         y
///   BackwardData     y         w         x
///   BackwardWeights  y         x         w
struct ConvProblem {
  View x, w, y;
  Conv conv;
  Region epilogue;
  Direction direction = Direction::Forward;

  const View& input(int slot) const;
  const View& result() const;
  Dims result_shape() const { return result().shape; }
  /// Forward, into a dense channels-last result: what a model's Conv usually becomes.
  bool is_plain_forward() const { return direction == Direction::Forward && y.is_dense() && y.offset == 0; }
  /// Each group reads one channel, so there is no sum over channels for a matrix unit to do.
  bool is_depthwise() const { return conv.groups > 1 && w.shape.back() == 1; }
};

/// A forward convolution with one tap, one group and no padding, of `prologue(x)`. The prologue's space is
/// the channels, its Result is an element of x, and what it stores takes that element's place.
struct PreparedConvProblem {
  ConvProblem conv;
  Region prologue;
};

struct Problem;

/// A product of one row, which is never stored: `prologue` computes it, as a norm does. The prologue's row is
/// the summed axis. It reads input 0 and those after the product's own.
struct PreparedProductProblem {
  std::shared_ptr<const Problem> product;
  Region prologue;
};

/// A convolution, and one of one tap on its result. The inputs are those of the first, then those of the
/// second but for its x.
struct ConvPair {
  ConvProblem first, second;
  int first_inputs = 0;

  bool is_well_formed() const;
  /// Among the step's inputs, for one of the second's.
  int slot_of(int second_slot) const { return first_inputs + second_slot - 1; }
  /// With its loads at the step's slots.
  Region second_epilogue() const;
};

/// The first is depthwise, and its result is never stored.
struct SeparableProblem : ConvPair {};

/// The first widens a residual and the second narrows it again. Outputs 0 and 1 are their results.
struct BottleneckProblem : ConvPair {};

/// The inputs are q, k, v and the bias; they may be one buffer. The output is dense.
struct AttentionProblem {
  View q, k, v;
  std::optional<View> bias;
  Attention attention;
};

/// Normalises each group of `members` neighbouring channels over all the pixels of its image. The epilogue is
/// as a contraction's, over the image's shape, and reads from input 1 on.
struct GroupNormProblem {
  /// [images, pixels, channels].
  View x;
  int64_t members = 1;
  double epsilon = 0;
  Region epilogue;
};

/// Any other operator, on dense buffers.
struct PlainProblem {
  Op op;
  Types inputs, outputs;
  /// For each input of a composite, whose solver may want it packed.
  std::vector<bool> is_constant = {};
};

struct Problem {
  std::variant<Region, MatMulProblem, GatedProblem, PackedProblem, PreparedProductProblem, ConvProblem,
               PreparedConvProblem, SeparableProblem, BottleneckProblem, AttentionProblem, GroupNormProblem,
               PlainProblem>
      work;
  /// Allows TF32 contractions and approximate functions.
  bool fast_math = false;

  template <class Work>
  const Work* as() const {
    return std::get_if<Work>(&work);
  }
};

/// The product of a MatMulProblem, a GatedProblem or a PackedProblem, or else null.
const MatMulProblem* product_in(const Problem& problem);
/// Whether the two halves of a product meet in its epilogue.
bool is_gated(const Problem& problem);
/// The convolution of a ConvProblem or a PreparedConvProblem, or else null.
const ConvProblem* conv_in(const Problem& problem);
/// The convolutions of a SeparableProblem or a BottleneckProblem, or else null.
const ConvPair* pair_in(const Problem& problem);
inline bool is_contraction(const Problem& problem) { return product_in(problem) || conv_in(problem); }

/// Equal for equal problems, and for no others.
std::string to_string(const Problem& problem);
Problem specialized(const Problem& problem, const Bindings& bindings);

/// Twice the multiply-adds of a contraction, and the bytes of its operands and result, at `typical` sizes.
double operation_count(const Problem& contraction);
double byte_count(const Problem& contraction);

/// A region, or a contraction and its epilogue spelled out as one: the solver of last resort on any target.
std::optional<Region> as_region(const Problem& problem);

}  // namespace ferrule

// Operators that regroup, reorder or repeat whole axes.
#include <algorithm>

#include "import/tf/operators/table.hpp"

namespace ferrule::tf {
namespace {

using onnx::joined;

Results reshape(Builder& b, const Call& call) {
  return as_onnx(b, call, "Reshape", {call.input(0), call.input(1)}, {integers("allowzero", {1})});
}

Results squeeze(Builder& b, const Call& call) {
  const Ints axes = call.integers("squeeze_dims", {});
  return as_onnx(b, call, "Squeeze", {call.input(0), axes.empty() ? Value() : list(b, to_dims(axes))});
}

Results transpose(Builder& b, const Call& call) {
  return as_onnx(b, call, "Transpose", {call.input(0)}, {integers("perm", call.known_integers(1))});
}

/// Moves the pixels of each block to the batch, or back. Dilated convolutions are frozen in this form.
class Blocks {
 public:
  Blocks(Builder& b, const Call& call)
      : b_(b), x_(call.input(0, 1)), sizes_(to_dims(call.known_integers(1))) {
    if (std::ssize(sizes_) >= x_.rank()) fail("{} has too few axes for such blocks", to_string(x_.type()));
    for (const Dim size : sizes_) onnx::expect_positive("a block's size", size.value());
    const auto [before, after] = margins_input(b, call, 2, sizes_.size());
    const Dims untouched(x_.rank() - 1 - sizes_.size());
    before_ = joined(joined({0}, before), untouched);
    after_ = joined(joined({0}, after), untouched);
  }

  Value to_batch() const {
    const Value padded = b_.pad(x_, before_, after_, b_.scalar(x_.dtype(), 0));
    Dims shape = padded.shape();
    for (size_t i = 0; i < sizes_.size(); ++i) {
      shape[i + 1] = onnx::exact_quotient(b_, "a padded size", shape[i + 1], sizes_[i]);
    }
    const Value blocks = b_.transpose(b_.reshape(padded, split(shape)), blocks_first());
    shape[0] *= product(sizes_);
    return b_.reshape(blocks, shape);
  }

  Value to_space() const {
    Dims shape = x_.shape();
    shape[0] = onnx::exact_quotient(b_, "the batch", shape[0], product(sizes_));
    const Value blocks =
        b_.transpose(b_.reshape(x_, joined(sizes_, shape)), inverse_permutation(blocks_first()));
    for (size_t i = 0; i < sizes_.size(); ++i) shape[i + 1] *= sizes_[i];
    Value y = b_.reshape(blocks, shape);
    for (int axis = 1; axis < y.rank(); ++axis) {
      y = b_.slice(y, axis, before_[axis], shape[axis] - before_[axis] - after_[axis]);
    }
    return y;
  }

 private:
  /// [N, H, W, C] as [N, H, block height, W, block width, C].
  Dims split(Dims shape) const {
    for (int64_t i = 0; i < std::ssize(sizes_); ++i) shape.insert(shape.begin() + 2 * i + 2, sizes_[i]);
    return shape;
  }

  /// The permutation of a split shape that gives [block height, block width, N, H, W, C].
  Ints blocks_first() const {
    const int count = static_cast<int>(sizes_.size());
    Ints perm = identity_permutation(x_.rank() + count);
    std::ranges::stable_partition(
        perm, [&](int64_t axis) { return axis > 0 && axis <= 2 * count && axis % 2 == 0; });
    return perm;
  }

  Builder& b_;
  Value x_;
  Dims sizes_, before_, after_;
};

Results space_to_batch(Builder& b, const Call& call) { return Blocks(b, call).to_batch(); }

Results batch_to_space(Builder& b, const Call& call) { return Blocks(b, call).to_space(); }

}  // namespace

Importers reshaping_importers() {
  return {
      {"BatchToSpaceND", batch_to_space},
      {"BroadcastTo", same_as("Expand")},
      {"ExpandDims", same_as("Unsqueeze")},
      {"Reshape", reshape},
      {"SpaceToBatchND", space_to_batch},
      {"Squeeze", squeeze},
      {"Tile", same_as("Tile")},
      {"Transpose", transpose},
  };
}

}  // namespace ferrule::tf

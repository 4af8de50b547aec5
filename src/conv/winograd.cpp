// Winograd's minimal filtering, F(m x m, 3 x 3), as Lavin and Gray apply it to convolution layers.
//
// The result is cut into tiles of m x m. Three regions and a product compute `A' [(G w G') . (B' x B)] A` for
// all of them, where the sum over channels at each of the (m + 2)^2 positions is one matrix of a batch.
// Everything between the operands and the result is kept at full width. Backward data is the same
// convolution of y, with the taps reversed and the channels and filters exchanged.
#include "conv/regions.hpp"
#include "conv/staged_solver.hpp"

namespace ferrule::conv {
namespace {

using Matrix = std::vector<std::vector<double>>;

/// B', G and A'.
struct Transforms {
  Matrix image, filter, result;

  int64_t tile() const { return std::ssize(result); }
  int64_t span() const { return std::ssize(image); }
};

Transforms two_by_two() {
  return {.image = {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, 1, 0, -1}},
          .filter = {{1, 0, 0}, {0.5, 0.5, 0.5}, {0.5, -0.5, 0.5}, {0, 0, 1}},
          .result = {{1, 1, 1, 0}, {0, 1, -1, -1}}};
}

Transforms four_by_four() {
  return {.image = {{4, 0, -5, 0, 1, 0},
                    {0, -4, -4, 1, 1, 0},
                    {0, 4, -4, -1, 1, 0},
                    {0, -2, -1, 2, 1, 0},
                    {0, 2, -1, -2, 1, 0},
                    {0, 4, 0, -5, 0, 1}},
          .filter = {{1.0 / 4, 0, 0},
                     {-1.0 / 6, -1.0 / 6, -1.0 / 6},
                     {-1.0 / 6, 1.0 / 6, -1.0 / 6},
                     {1.0 / 24, 1.0 / 12, 1.0 / 6},
                     {1.0 / 24, -1.0 / 12, 1.0 / 6},
                     {0, 0, 1}},
          .result = {{1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 1}}};
}

int weighted_sum(RegionBuilder& builder, const std::vector<double>& weights, const int* values) {
  std::optional<int> sum;
  for (size_t i = 0; i < weights.size(); ++i) {
    if (weights[i] == 0) continue;
    const bool subtracts = sum && weights[i] < 0;
    const double factor = subtracts ? -weights[i] : weights[i];
    int term = values[i];
    if (factor != 1) term = builder.apply(Fn::Mul, {term, builder.literal(builder.dtype(term), factor)});
    sum = sum ? builder.apply(subtracts ? Fn::Sub : Fn::Add, {*sum, term}) : term;
  }
  return sum.value();
}

/// Gives `write` each element of `M d M'`, where `read` gives those of `d`.
void transform(RegionBuilder& builder, const Matrix& matrix, const std::function<int(int64_t, int64_t)>& read,
               const std::function<void(int64_t, int64_t, int)>& write) {
  const int64_t from = std::ssize(matrix[0]), to = std::ssize(matrix);
  std::vector<int> values;
  for (int64_t at = 0; at < from * from; ++at) values.push_back(read(at / from, at % from));
  // Each pass transforms the rows and transposes.
  for (const int64_t rows : {from, to}) {
    std::vector<int> next;
    for (int64_t at = 0; at < to * rows; ++at) {
      next.push_back(weighted_sum(builder, matrix[at / rows], &values[at % rows * from]));
    }
    values = std::move(next);
  }
  for (int64_t at = 0; at < to * to; ++at) write(at / to, at % to, values[at]);
}

class Winograd {
 public:
  Winograd(const ConvProblem& conv, Transforms transforms)
      : conv_(conv),
        transforms_(std::move(transforms)),
        wide_(sum_type(conv)),
        tiles_({conv.y.shape[0], ceil_div(conv.result_shape()[1], transforms_.tile()),
                ceil_div(conv.result_shape()[2], transforms_.tile())}),
        batch_(transforms_.span() * transforms_.span() * conv.conv.groups),
        depth_(floor_div(conv.input(0).shape.back(), conv.conv.groups)),
        columns_(floor_div(conv.result_shape().back(), conv.conv.groups)) {}

  MatMulProblem product() const {
    View filters = View::dense(filters_type());
    if (is_forward()) {
      std::swap(filters.shape[1], filters.shape[2]);
      std::swap(filters.strides[1], filters.strides[2]);
    }
    return {View::dense(tiles_type(depth_)), filters,
            plain_epilogue(wide_, View::dense(tiles_type(columns_)))};
  }

  Dim temporary_bytes() const {
    return (tiles_type(depth_).size() + filters_type().size() + tiles_type(columns_).size()) *
           byte_size(wide_);
  }

  Recipe recipe(bool fast_math) const {
    Recipe recipe = {.detail = format("F({0}x{0}, 3x3)", transforms_.tile())};
    const Buffer image = recipe.add_temporary(tiles_type(depth_));
    const Buffer filters = recipe.add_temporary(filters_type());
    const Buffer sums = recipe.add_temporary(tiles_type(columns_));
    // The larger transform magnifies the product's errors too much for TF32.
    recipe.stages = {{{transform_image(), fast_math}, image, Buffer::Input0},
                     {{transform_filters(), fast_math}, filters, Buffer::Input1},
                     {{product(), fast_math && transforms_.tile() == 2}, sums, image, filters}};

    const Dims shape = conv_.result_shape();
    const View whole = View::dense(
        {wide_, {shape[0], tiles_[1] * transforms_.tile(), tiles_[2] * transforms_.tile(), shape[3]}});
    if (whole.shape == shape) {
      recipe.stages.push_back({{transform_sums(conv_.epilogue, shape), fast_math}, Buffer::Output, sums});
      return recipe;
    }
    // Stores have no guards, so tiles that overhang the result go to a temporary, which is then cropped.
    const Buffer uncropped = recipe.add_temporary({wide_, whole.shape});
    const Dims point = point_in(shape);
    RegionBuilder crop;
    add_epilogue(crop, conv_.epilogue, shape, point, crop.load(wide_, 0, offset_of(whole, point), {}));
    recipe.stages.push_back(
        {{transform_sums(plain_epilogue(wide_, whole), whole.shape), fast_math}, uncropped, sums});
    recipe.stages.push_back({{make_region(crop, point), fast_math}, Buffer::Output, uncropped});
    return recipe;
  }

 private:
  bool is_forward() const { return conv_.direction == Direction::Forward; }
  Type tiles_type(Dim channels) const { return {wide_, {batch_, ferrule::product(tiles_), channels}}; }
  /// With the channels last, as in w.
  Type filters_type() const {
    return {wide_, {batch_, floor_div(conv_.w.shape[0], conv_.conv.groups), conv_.w.shape.back()}};
  }

  /// A point of [groups, tiles..., channels of a group].
  Dims tile_point(Dim channels) const { return point_in(joined({{conv_.conv.groups}, tiles_, {channels}})); }

  /// In a temporary, of the `point` of the matrices for position (i, j).
  Dim offset_in_batch(int64_t i, int64_t j, const Dims& point) const {
    const Dims extents = extents_of(point);
    return (i * transforms_.span() + j) * ferrule::product(extents) + flatten(point, extents);
  }

  /// Of an image, `down` and `across` from the corner of the tile at `point`.
  Dims pixel_of(const Dims& point, Dim down, Dim across) const {
    return {point[1], point[2] * transforms_.tile() + down, point[3] * transforms_.tile() + across,
            point[0] * point[4].extent() + point[4]};
  }

  Region transform_operand(const Matrix& matrix, const View& source, const Dims& point,
                           const std::function<Dims(int64_t, int64_t)>& element) const {
    RegionBuilder builder;
    const auto read = [&](int64_t i, int64_t j) {
      const Dims at = element(i, j);
      Dims guards;
      for (const int axis : {1, 2}) require_within(guards, at[axis], source.shape[axis]);
      return builder.convert(builder.load(source.dtype, 0, offset_of(source, at), guards), wide_);
    };
    transform(builder, matrix, read, [&](int64_t i, int64_t j, int value) {
      builder.store(wide_, 0, offset_in_batch(i, j, point), value);
    });
    return make_region(builder, point);
  }

  Region transform_image() const {
    const Dims point = tile_point(depth_);
    const auto pad = [&](int axis) {
      const Dim before = conv_.conv.window.pad_before[axis];
      return is_forward() ? before : 2 - before;
    };
    return transform_operand(transforms_.image, conv_.input(0), point,
                             [&](int64_t i, int64_t j) { return pixel_of(point, i - pad(0), j - pad(1)); });
  }

  Region transform_filters() const {
    const Dims point = point_in({conv_.w.shape[0], conv_.w.shape.back()});
    return transform_operand(transforms_.filter, conv_.w, point, [&](int64_t i, int64_t j) {
      return Dims{point[0], is_forward() ? i : 2 - i, is_forward() ? j : 2 - j, point[1]};
    });
  }

  Region transform_sums(const Region& epilogue, const Dims& shape) const {
    const Dims point = tile_point(columns_);
    RegionBuilder builder;
    transform(
        builder, transforms_.result,
        [&](int64_t i, int64_t j) { return builder.load(wide_, 0, offset_in_batch(i, j, point), {}); },
        [&](int64_t i, int64_t j, int sum) {
          add_epilogue(builder, epilogue, shape, pixel_of(point, i, j), sum);
        });
    return make_region(builder, point);
  }

  const ConvProblem& conv_;
  Transforms transforms_;
  DType wide_;
  /// How many there are along the images, the height and the width.
  Dims tiles_;
  Dim batch_, depth_, columns_;
};

class WinogradSolver final : public ProductSolver {
 public:
  using ProductSolver::ProductSolver;

  std::string_view name() const override { return "ConvWinograd"; }
  bool is_last_resort(const Problem& /*problem*/) const override { return true; }

  double estimate_ms(const Problem& problem) const override {
    const Winograd winograd(std::get<ConvProblem>(problem.work), two_by_two());
    return stages_ms(problem, {winograd.product(), problem.fast_math}, 3,
                     static_cast<double>(typical(winograd.temporary_bytes())) + byte_count(problem));
  }

 private:
  Refusal why_not(const ConvProblem& conv, bool /*fast_math*/) const override {
    const Window& window = conv.conv.window;
    if (conv.direction == Direction::BackwardWeights) return "not forward or backward data";
    if (spatial(conv.w.shape) != Dims{3, 3} || window.strides != Ints{1, 1} ||
        window.dilations != Ints{1, 1}) {
      return "needs 3x3 taps, no stride and no dilation";
    }
    if (!is_float(conv.x.dtype) || is_storage_type(conv.x.dtype)) return "needs floats";
    if (conv.is_depthwise()) return "a depthwise convolution has no sum over channels";
    if (product(conv.x.shape) == 0 || product(conv.y.shape) == 0) return "an operand is empty";
    if (known_lt(workspace_limit, Winograd(conv, two_by_two()).temporary_bytes())) {
      return "its workspace would pass 2 GiB";
    }
    return std::nullopt;
  }

  std::vector<std::string> variants(const ConvProblem& conv, bool fast_math,
                                    Effort /*effort*/) const override {
    if (fast_math && conv.x.dtype == DType::F32) return {"4x4"};
    return {};
  }

  Recipe recipe(const ConvProblem& conv, bool fast_math, const std::string& variant) const override {
    return Winograd(conv, variant.empty() ? two_by_two() : four_by_four()).recipe(fast_math);
  }
};

}  // namespace

std::unique_ptr<Solver> make_winograd_solver(Target& target) {
  return std::make_unique<WinogradSolver>(target);
}

}  // namespace ferrule::conv

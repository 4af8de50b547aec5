// The Direct family: a convolution as one region.
#include <algorithm>
#include <cstring>

#include "conv/regions.hpp"
#include "conv/staged_solver.hpp"

namespace ferrule::conv {
namespace {

Recipe one_region(Region region, bool fast_math, std::string detail = {}) {
  return {.stages = {{{std::move(region), fast_math}}}, .detail = std::move(detail)};
}

/// A loop over the whole sum for each element of the result.
Recipe looped(const ConvProblem& conv, bool fast_math) {
  return one_region(in_store_order(as_region({conv, fast_math}).value()), fast_math);
}

class NaiveSolver final : public StagedSolver {
 public:
  using StagedSolver::StagedSolver;

  std::string_view name() const override { return "ConvDirectNaive"; }
  bool is_last_resort(const Problem& /*problem*/) const override { return true; }

  double estimate_ms(const Problem& problem) const override {
    const auto& conv = std::get<ConvProblem>(problem.work);
    double operations = operation_count(problem);
    if (conv.direction == Direction::BackwardData) {
      // It visits the taps that the strides skip, too.
      for (const int64_t stride : conv.conv.window.strides) operations *= static_cast<double>(stride);
    }
    const double ms = unblocked_ms(target().roofline(), problem, operations);
    if (target().device().is_host()) return ms;
    // However idle a GPU is, as few as 32 threads share a sum, and each term waits for memory.
    constexpr double term_ms = 2e-4;
    const auto sums = static_cast<double>(std::max<int64_t>(typical(product(conv.result_shape())), 1));
    return std::max(ms, operations / 2 / sums / 32 * term_ms);
  }

 private:
  Refusal why_not(const ConvProblem& /*conv*/, bool /*fast_math*/) const override { return std::nullopt; }
  Recipe recipe(const ConvProblem& conv, bool fast_math, const std::string& /*variant*/) const override {
    return looped(conv, fast_math);
  }
};

/// How many neighbouring results a thread computes, along each spatial axis. Stores have no guards, so a
/// tile divides the result.
using Tile = Dims;

/// Multiply-adds in one region's body. More would spill registers and slow the compiler.
constexpr int64_t most_unrolled = 200;

std::string name_of(const Tile& tile) {
  return join(tile, "x", [](Dim size) { return to_string(size); });
}

/// Over the last two spatial axes, smallest first. None if the taps are too many to unroll.
std::vector<Tile> possible_tiles(const ConvProblem& conv) {
  const Dims extents = spatial(conv.result_shape());
  const Dim taps = product(spatial(conv.w.shape));
  const auto divides = [](Dim size, Dim extent) { return known_multiple(extent, size); };
  std::vector<Tile> tiles;
  for (int64_t area = 1; area <= 8 && taps.is_constant() && area * taps.value() <= most_unrolled; ++area) {
    for (int64_t height = 1; height <= (extents.size() > 1 ? area : 1); ++height) {
      Tile tile(extents.size(), 1);
      if (height > 1) tile.end()[-2] = height;
      tile.back() = area / height;
      if (area % height == 0 && std::ranges::equal(tile, extents, divides)) tiles.push_back(tile);
    }
  }
  return tiles;
}

/// Loads that the tile's results share are made once, since the builder repeats no instruction.
Region unrolled(const ConvProblem& conv, const Tile& tile) {
  const Window& window = conv.conv.window;
  const bool is_forward = conv.direction == Direction::Forward;
  const View& source = conv.input(0);
  const Dims taps = spatial(conv.w.shape);
  const Dim multiplier = floor_div(conv.w.shape[0], conv.conv.groups);
  Dims counts = conv.result_shape();
  for (size_t axis = 0; axis < tile.size(); ++axis)
    counts[axis + 1] = floor_div(counts[axis + 1], tile[axis]);
  const Dims outer = point_in(counts);

  RegionBuilder builder;
  const auto load = [&](int slot, const Dims& at, Dims guards) {
    const View& view = conv.input(slot);
    return builder.convert(builder.load(view.dtype, slot, offset_of(view, at), std::move(guards)),
                           sum_type(conv));
  };
  std::vector<std::pair<Dims, int>> sums;
  for (int64_t member = 0; member < product(tile).value(); ++member) {
    const Dims within = unflatten(member, tile);
    Dims point = outer;
    for (size_t axis = 0; axis < tile.size(); ++axis)
      point[axis + 1] = outer[axis + 1] * tile[axis] + within[axis];
    std::optional<int> sum;
    for (int64_t position = 0; position < product(taps).value(); ++position) {
      const Dims tap = unflatten(position, taps);
      Dims guards;
      Dims pixel = (is_forward ? under_window : window_over)(window, source.shape, point, tap, guards);
      if (!is_forward && std::ranges::any_of(guards, [](Dim guard) { return known_lt(guard, 0); })) continue;
      pixel.back() = floor_div(point.back(), multiplier);
      const int term =
          builder.apply(Fn::Mul, {load(0, pixel, guards), load(1, joined({{point.back()}, tap, {0}}), {})});
      sum = sum ? builder.apply(Fn::Add, {*sum, term}) : term;
    }
    sums.emplace_back(point, sum ? *sum : builder.literal(sum_type(conv), 0));
  }
  // A store among the loads would keep the compiler from putting them all in flight at once.
  for (const auto& [point, sum] : sums) add_epilogue(builder, conv.epilogue, conv.result_shape(), point, sum);
  return make_region(builder, outer);
}

/// Constant filters [K, taps] as [taps, K], so that a vector of channels is one load. Points the view at
/// that.
std::optional<Packing> put_channels_last(View& w) {
  if (!w.is_constant || !w.is_dense() || !is_static(w.shape) || w.offset != 0) return std::nullopt;
  const int64_t filters = w.shape[0].value(), taps = product(spatial(w.shape)).value(),
                bytes = byte_size(w.dtype);
  for (Dim& stride : w.strides) stride *= filters;
  w.strides[0] = 1;
  return Packing{format("{} filters of {} taps, transposed", filters, taps), filters * taps * bytes,
                 [=](const Tensor& constant, void* packed) {
                   for (int64_t i = 0; i < filters * taps; ++i) {
                     std::memcpy(static_cast<std::byte*>(packed) + (i % taps * filters + i / taps) * bytes,
                                 constant.data() + i * bytes, bytes);
                   }
                 }};
}

class DepthwiseSolver final : public StagedSolver {
 public:
  using StagedSolver::StagedSolver;

  std::string_view name() const override { return "ConvDirectDepthwise"; }

  double estimate_ms(const Problem& problem) const override {
    // Shared loads and constant offsets leave about an eighth of the naive solver's instructions.
    return unblocked_ms(target().roofline(), problem, operation_count(problem) / 8);
  }

 private:
  Refusal why_not(const ConvProblem& conv, bool /*fast_math*/) const override {
    if (!conv.is_depthwise()) return "not depthwise";
    if (conv.direction == Direction::BackwardWeights) return "not forward or backward data";
    if (conv.direction == Direction::BackwardData && conv.w.shape[0] != conv.conv.groups) {
      return "backward data needs one filter for each channel";
    }
    return std::nullopt;
  }

  std::vector<std::string> variants(const ConvProblem& conv, bool /*fast_math*/,
                                    Effort effort) const override {
    std::vector<std::string> names;
    for (const Tile& tile : ranked_tiles(conv)) names.push_back(name_of(tile));
    if (effort == Effort::Tune || names.empty()) return names;
    return {names.begin() + 1, names.begin() + std::min<ptrdiff_t>(std::ssize(names), 4)};
  }

  Recipe recipe(const ConvProblem& conv, bool fast_math, const std::string& variant) const override {
    const std::vector<Tile> tiles = ranked_tiles(conv);
    const auto tile = variant.empty()
                          ? tiles.begin()
                          : std::ranges::find(tiles, variant, [](const Tile& t) { return name_of(t); });
    ConvProblem packed = conv;
    std::optional<Packing> weights =
        conv.input(0).strides.back() == 1 ? put_channels_last(packed.w) : std::nullopt;
    Recipe recipe = tile == tiles.end()
                        ? looped(packed, fast_math)
                        : one_region(unrolled(packed, *tile), fast_math, "tile " + name_of(*tile));
    recipe.weights = std::move(weights);
    return recipe;
  }

  std::vector<Tile> ranked_tiles(const ConvProblem& conv) const {
    // A GPU needs about this many results in flight, at 16 bytes to a thread, before sharing loads pays.
    constexpr int64_t to_fill_a_gpu = 1 << 19;
    const int64_t results = typical(product(conv.result_shape()));
    const int64_t best_area =
        target().device().is_host() ? 1 : std::clamp<int64_t>(results / to_fill_a_gpu, 1, 4);
    const Dims strides = to_dims(conv.conv.window.strides);
    std::vector<Tile> tiles = possible_tiles(conv);
    std::ranges::stable_sort(tiles, {}, [&](const Tile& tile) {
      // Backward, a tile of whole strides knows which taps reach each of its results.
      const bool tests_taps =
          conv.direction == Direction::BackwardData && !std::ranges::equal(tile, strides, known_multiple);
      const bool breaks_vectors = tile.back() != 1 && conv.result().strides.end()[-2] == 1;
      const int64_t area = product(tile).value();
      return std::tuple(tests_taps, breaks_vectors, area > best_area, std::abs(area - best_area));
    });
    return tiles;
  }
};

}  // namespace

std::unique_ptr<Solver> make_naive_solver(Target& target) { return std::make_unique<NaiveSolver>(target); }
std::unique_ptr<Solver> make_depthwise_solver(Target& target) {
  return std::make_unique<DepthwiseSolver>(target);
}

}  // namespace ferrule::conv

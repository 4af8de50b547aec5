// The GEMM family: a convolution as one matrix product, of its operands in place or of copies of them.
#include <algorithm>

#include "conv/products.hpp"
#include "conv/regions.hpp"
#include "conv/staged_solver.hpp"

namespace ferrule::conv {
namespace {

class OneByOneSolver final : public ProductSolver {
 public:
  using ProductSolver::ProductSolver;

  std::string_view name() const override { return "ConvGemm1x1"; }
  bool is_last_resort(const Problem& problem) const override { return !is_quick(product_of(problem)); }
  double estimate_ms(const Problem& problem) const override { return product_ms(product_of(problem)); }

 private:
  static std::optional<Stage> in_place(const ConvProblem& conv, bool fast_math) {
    const Terms terms(conv);
    for (const Arrangement& way : arrangements(conv, terms)) {
      const std::optional<View> a = as_matrices(way.left, way.batch, way.rows, way.depth);
      const std::optional<View> b = as_matrices(way.right, way.batch, way.depth, way.columns);
      if (const auto epilogue = a && b ? as_product_epilogue(conv, terms, way) : std::nullopt) {
        return Stage{
            {MatMulProblem{*a, *b, *epilogue}, fast_math}, Buffer::Output, way.left.buffer, way.right.buffer};
      }
    }
    return std::nullopt;
  }

  static Problem product_of(const Problem& problem) {
    return in_place(std::get<ConvProblem>(problem.work), problem.fast_math).value().problem;
  }

  Refusal why_not(const ConvProblem& conv, bool fast_math) const override {
    if (!is_pointwise(conv)) return "needs one tap, no stride and no padding";
    if (conv.is_depthwise()) return "a depthwise convolution has no sum over channels";
    const std::optional<Stage> stage = in_place(conv, fast_math);
    if (!stage) return "the tensors are not matrices in this layout";
    const bool is_quantized_layer = conv.w.is_constant && bit_width(conv.w.dtype) == 8;
    if (!is_quick(stage->problem) && (is_quantized_layer || has_quick_products(conv.x.dtype))) {
      return "no quick solver takes its product with this epilogue";
    }
    return std::nullopt;
  }

  Recipe recipe(const ConvProblem& conv, bool fast_math, const std::string& /*variant*/) const override {
    return {.stages = {in_place(conv, fast_math).value()}};
  }
};

/// Products of i8 are at most 2^14, so f32 holds every sum of this many exactly.
constexpr int64_t longest_exact_sum = 1024;

/// What an attempt at im2col takes care of in regions, and not in the product.
struct Help {
  bool copies_all, finishes;
  /// Of the product's operands, and of the temporary that holds its result.
  DType operands, sums;
};

/// Writes the recipe for one arrangement: copies, the product, and a region that finishes the result.
class Im2col {
 public:
  Im2col(const ConvProblem& conv, bool fast_math, const Terms& terms, Arrangement way, Help help)
      : conv_(conv), fast_math_(fast_math), terms_(terms), way_(std::move(way)), help_(help) {}

  Recipe write() && {
    recipe_.slices = terms_.slices;
    if (!terms_.slices.empty()) recipe_.detail = format("{} slices", slice_count(terms_.slices));
    const bool widens = help_.operands != conv_.x.dtype;
    while (widens && !known_le(product(extents_of(way_.depth)), longest_exact_sum)) {
      parts_.push_back(way_.depth.front());
      way_.batch.push_back(way_.depth.front());
      way_.depth.erase(way_.depth.begin());
    }
    const View a = matrices(way_.left, way_.rows, way_.depth);
    const View b = matrices(way_.right, way_.depth, way_.columns);
    const auto add_product = [&](Region epilogue, Buffer output) {
      recipe_.stages.push_back({{MatMulProblem{a, b, std::move(epilogue)}, fast_math_ && !widens},
                                output,
                                way_.left.buffer,
                                way_.right.buffer});
    };
    if (auto epilogue = help_.finishes ? std::nullopt : as_product_epilogue(conv_, terms_, way_)) {
      add_product(std::move(*epilogue), Buffer::Output);
    } else {
      const Type type = {help_.sums, way_.result_shape()};
      const Buffer sums = recipe_.add_temporary(type);
      add_product(plain_epilogue(help_.operands, View::dense(type)), sums);
      recipe_.stages.push_back({{finish(), fast_math_}, Buffer::Output, sums});
    }
    return std::move(recipe_);
  }

 private:
  /// Points `access` at a copy, unless it will do as it is.
  View matrices(Access& access, const Dims& rows, const Dims& columns) {
    const std::optional<View> view = as_matrices(access, way_.batch, rows, columns);
    if (view && !help_.copies_all && access.dtype == help_.operands) return *view;

    // The copy runs along whichever axis is the closer in memory.
    const auto step = [&](const Dims& axis) {
      const Dims variables = variables_among(axis);
      return variables.empty()
                 ? INT64_MAX
                 : std::abs(typical(linear_coefficient(access.offset, variables.back()).value()));
    };
    const Dims order = step(rows) < step(columns) ? joined({way_.batch, columns, rows})
                                                  : joined({way_.batch, rows, columns});
    const Access copy = {recipe_.add_temporary({help_.operands, extents_of(order)}), help_.operands,
                         flatten(order, extents_of(order))};
    RegionBuilder builder;
    builder.store(copy.dtype, 0, copy.offset, builder.load(access.dtype, 0, access.offset, access.guards));
    recipe_.stages.push_back({{make_region(builder, order), fast_math_}, copy.buffer, access.buffer});
    access = copy;
    return as_matrices(copy, way_.batch, rows, columns).value();
  }

  /// Adds up what the product left for each element of the result, and applies the epilogue.
  Region finish() const {
    const Dims stored = way_.result_variables();
    Dim offset = flatten(stored, extents_of(stored));
    Dims outer = stored, row = parts_, point = terms_.result_point, guards;
    if (conv_.direction == Direction::BackwardData) {
      const Dims pixel = point_in(spatial(conv_.x.shape));
      std::ranges::copy(pixel, point.begin() + 1);
      const Dims place = window_over(conv_.conv.window, conv_.y.shape, point, terms_.taps, guards);
      offset = replaced(offset, terms_.places, spatial(place));
      outer = joined({{terms_.image}, pixel, {terms_.group, terms_.channel}});
      row = joined({parts_, terms_.taps});
    }
    std::erase_if(outer, [&](Dim variable) { return std::ranges::count(row, variable) > 0; });
    RegionBuilder builder;
    const int part = builder.convert(builder.load(help_.sums, 0, offset, guards), sum_type(conv_));
    const int sum = builder.reduce(ReduceKind::Sum, part, product(extents_of(row)));
    add_epilogue(builder, conv_.epilogue, conv_.result_shape(), point, sum);
    return make_region(builder, outer, row);
  }

  const ConvProblem& conv_;
  bool fast_math_;
  const Terms& terms_;
  Arrangement way_;
  Help help_;
  /// The variables of the sum that were moved to the batch, to keep it exact.
  Dims parts_;
  Recipe recipe_;
};

class Im2colSolver final : public ProductSolver {
 public:
  using ProductSolver::ProductSolver;

  std::string_view name() const override { return "ConvGemmIm2col"; }
  bool is_last_resort(const Problem& /*problem*/) const override { return true; }

  double estimate_ms(const Problem& problem) const override {
    const auto& conv = std::get<ConvProblem>(problem.work);
    const Dim pixels = product({conv.y.shape.begin(), conv.y.shape.end() - 1});
    const Dim patch = product({conv.w.shape.begin() + 1, conv.w.shape.end()});
    const Dim filters = floor_div(conv.w.shape[0], conv.conv.groups);
    // The other directions have the same three matrices.
    const Problem product =
        plain_product(operand_type(conv), conv.conv.groups, pixels, patch, filters, problem.fast_math);
    const Terms terms = sliced_terms(conv, "");
    const int64_t slices = slice_count(terms.slices);
    const double patches =
        static_cast<double>(typical(patch_bytes(conv, terms))) * static_cast<double>(slices);
    return stages_ms(problem, product, static_cast<int>(3 * slices - 1), patches + byte_count(problem));
  }

 private:
  /// The variant whose slices are as thin as can be.
  static constexpr std::string_view thin = "sliced";

  /// Of one slice.
  Dim patch_bytes(const ConvProblem& conv, const Terms& terms) const {
    const DType dtype = conv.direction == Direction::BackwardData ? sum_type(conv) : operand_type(conv);
    return product(extents_of(joined({{terms.image}, terms.places, terms.taps}))) * conv.x.shape.back() *
           byte_size(dtype);
  }

  Terms sliced_terms(const ConvProblem& conv, std::string_view variant) const {
    const int64_t most_bytes = variant == thin ? 0 : workspace_limit / 2;
    Terms terms(conv);
    while (known_lt(most_bytes, patch_bytes(conv, terms))) {
      if (!terms.slice(conv.direction)) break;
    }
    return terms;
  }

  std::vector<std::string> variants(const ConvProblem& conv, bool /*fast_math*/,
                                    Effort effort) const override {
    if (effort != Effort::Tune || sliced_terms(conv, thin).slices == sliced_terms(conv, "").slices) return {};
    return {std::string(thin)};
  }

  DType operand_type(const ConvProblem& conv) const {
    const bool widens = conv.x.dtype == DType::I8 && sum_type(conv) == DType::I32 &&
                        known_le(conv.w.shape.back(), longest_exact_sum) && !has_quick_products(DType::I8) &&
                        has_quick_products(DType::F32);
    return widens ? DType::F32 : conv.x.dtype;
  }

  Refusal why_not(const ConvProblem& conv, bool /*fast_math*/) const override {
    if (product(conv.y.shape) == 0 || product(conv.w.shape) == 0) return "an operand is empty";
    if (conv.x.dtype != conv.w.dtype || is_storage_type(conv.x.dtype)) return "needs one arithmetic type";
    if (known_lt(workspace_limit, patch_bytes(conv, sliced_terms(conv, ""))))
      return "its workspace would pass 2 GiB";
    return std::nullopt;
  }

  /// The attempt with the least help that gets a quick product.
  Recipe recipe(const ConvProblem& conv, bool fast_math, const std::string& variant) const override {
    const Terms terms = sliced_terms(conv, variant);
    const std::vector<Arrangement> ways = arrangements(conv, terms);
    const DType operands = operand_type(conv);
    const DType wide = operands == conv.x.dtype ? sum_type(conv) : operands;
    const bool widens = operands != conv.x.dtype;
    const auto attempt = [&](const Arrangement& way, Help help) {
      return Im2col(conv, fast_math, terms, way, help).write();
    };
    for (const bool copies_all : {false, true}) {
      for (auto way = ways.rbegin(); way != ways.rend(); ++way) {
        // A library may store only its operands' type.
        for (const auto& [finishes, sums] : {std::pair(widens, wide), std::pair(true, wide),
                                             std::pair(true, is_float(operands) ? operands : wide)}) {
          Recipe recipe = attempt(*way, {copies_all, finishes, operands, sums});
          if (is_quick(*recipe.product())) return recipe;
        }
      }
    }
    return attempt(ways.back(), {false, widens, operands, wide});
  }
};

}  // namespace

std::unique_ptr<Solver> make_1x1_solver(Target& target) { return std::make_unique<OneByOneSolver>(target); }
std::unique_ptr<Solver> make_im2col_solver(Target& target) { return std::make_unique<Im2colSolver>(target); }

}  // namespace ferrule::conv

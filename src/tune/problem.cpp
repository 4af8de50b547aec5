#include "tune/problem.hpp"

#include <algorithm>
#include <array>

#include "region/indexing.hpp"
#include "region/region_builder.hpp"

namespace ferrule {
namespace {

template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Overloaded(Cases...) -> Overloaded<Cases...>;

std::string describe(const View& view) {
  return ferrule::format("{}{}{} by {} from {}", view.is_constant ? "constant " : "", name_of(view.dtype),
                         to_string(view.shape), to_string(view.strides), to_string(view.offset));
}

std::string describe(const Types& types) {
  return join(types, ", ", [](const Type& type) { return to_string(type); });
}

std::string describe(const MatMulProblem& p) {
  return ferrule::format("matmul\n{}\n{}\n{}", describe(p.a), describe(p.b), to_string(p.epilogue));
}

std::string describe(const ConvProblem& p) {
  constexpr std::array directions = {"forward", "backward data", "backward weights"};
  const Window& window = p.conv.window;
  return ferrule::format("conv {}, strides {}, dilations {}, pads {} {}, groups {}\nx {}\nw {}\ny {}\n{}",
                         directions[static_cast<int>(p.direction)], to_string(window.strides),
                         to_string(window.dilations), to_string(window.pad_before),
                         to_string(window.pad_after), p.conv.groups, describe(p.x), describe(p.w),
                         describe(p.y), to_string(p.epilogue));
}

std::string describe(const ConvPair& p) {
  return ferrule::format("{}with {} inputs, then {}", describe(p.first), p.first_inputs, describe(p.second));
}

void specialize(Dims& dims, const Bindings& bindings) {
  for (Dim& dim : dims) dim = substitute(dim, bindings);
}

void specialize(View& view, const Bindings& bindings) {
  specialize(view.shape, bindings);
  specialize(view.strides, bindings);
  view.offset = substitute(view.offset, bindings);
  for (int axis = 0; axis < view.rank(); ++axis) {
    if (view.shape[axis] == 1) view.strides[axis] = 0;
  }
}

/// Spells a contraction out as a sum over a row, followed by its epilogue.
class SpelledOut {
 public:
  SpelledOut(const Region& epilogue, const Dims& result_shape, const Dims& summed)
      : row(point_in(summed, static_cast<int>(result_shape.size()))), epilogue_(epilogue) {
    auto variable = epilogue.outer.begin();
    for (const Dim size : result_shape) point.push_back(size == 1 ? 0 : *variable++);
  }

  int load(int slot, const View& view, const Dims& at, Dims guards = {}) {
    return builder_.load(view.dtype, slot, view.offset + dot(at, view.strides), std::move(guards));
  }

  /// The f32 weight of a column at depth `k`, from the table of a PackedProblem.
  int unpack(const PackedProblem& problem, Dim k, Dim column) {
    const WeightFormat& format = problem.format;
    const Dim groups = ceil_div(problem.product.a.shape.back(), format.group);
    const Dim start = (column * groups + floor_div(k, format.group)) * format.words();
    const auto word = [&](Dim number) { return builder_.load(DType::U32, 1, start + number, {}); };
    const auto factor = [&](int number) {
      return builder_.add({.code = Code::Bitcast, .args = {word(format.code_words() + number)}});
    };
    const Dim bit = mod(k, format.group) * format.bits;
    const int shift = builder_.convert(builder_.index(mod(bit, 32)), DType::U32);
    const int shifted = builder_.apply(Fn::ShiftRight, {word(floor_div(bit, 32)), shift});
    const int mask = builder_.literal(DType::U32, static_cast<double>(2 * format.middle() - 1));
    const int code = builder_.convert(builder_.apply(Fn::And, {shifted, mask}), DType::F32);
    const int centered = builder_.apply(Fn::Sub, {code, factor(1)});
    return builder_.apply(Fn::Mul, {centered, factor(0)});
  }

  /// Adds all of `region` but its store, for these Results and at this point. Returns what it would store.
  int splice(const Region& region, const std::vector<int>& results, const Dims& at) {
    std::vector<int> moved;
    for (Instruction instruction : std::span(region.body).first(region.body.size() - 1)) {
      for (int& arg : instruction.args) arg = moved[arg];
      if (!at.empty()) instruction.index = substitute(instruction.index, region.outer[0], at[0]);
      moved.push_back(instruction.code == Code::Result
                          ? builder_.convert(results[instruction.slot], instruction.dtype)
                          : builder_.add(std::move(instruction)));
    }
    return moved[region.body.back().args[0]];
  }

  Region sum_of_products(int a, int b) { return sums_of_products(a, {b}); }

  Region sums_of_products(int a, std::vector<int> others) {
    Region region = {.outer = epilogue_.outer, .row = variables_among(row)};
    const DType wide = std::ranges::find(epilogue_.body, Code::Result, &Instruction::code)->dtype;
    for (int& b : others) {
      const int product = builder_.apply(Fn::Mul, {builder_.convert(a, wide), builder_.convert(b, wide)});
      b = builder_.reduce(ReduceKind::Sum, product, region.row_size());
    }
    Instruction store = epilogue_.body.back();
    store.args = {splice(epilogue_, others, {})};
    builder_.add(std::move(store));
    region.body = builder_.take_body();
    if (region.row_size() == 0) region.row.clear();
    return simplified(std::move(region));
  }

  Dims point, row;

 private:
  const Region& epilogue_;
  RegionBuilder builder_;
};

Region spell_out_product(const Problem& whole) {
  const MatMulProblem& problem = *product_in(whole);
  const auto* packed = whole.as<PackedProblem>();
  const int parts = is_gated(whole) ? 2 : 1;
  Dims shape = problem.result_shape();
  shape.back() = floor_div(shape.back(), parts);
  SpelledOut work(problem.epilogue, shape, {problem.a.shape.back()});
  Dims left = work.point;
  Dims right = work.point;
  left.back() = right[right.size() - 2] = work.row[0];
  const int a = work.load(0, problem.a, left);
  std::vector<int> weights;
  for (; std::ssize(weights) < parts; right.back() += shape.back())
    weights.push_back(packed ? work.unpack(*packed, right[0], right[1]) : work.load(1, problem.b, right));
  return work.sums_of_products(a, weights);
}

Dims joined(Dim first, const Dims& middle, Dim last) {
  Dims all = {first};
  all.insert(all.end(), middle.begin(), middle.end());
  all.push_back(last);
  return all;
}

Dims spatial(const Dims& all) { return {all.begin() + 1, all.end() - 1}; }

Region spell_out_forward(const ConvProblem& problem, const Region* prologue = nullptr) {
  const Dims& filter = problem.w.shape;
  SpelledOut work(problem.epilogue, problem.y.shape, {filter.begin() + 1, filter.end()});
  Dims guards;
  Dims pixel = under_window(problem.conv.window, problem.x.shape, work.point, work.row, guards);
  const Dim group = floor_div(work.point.back(), floor_div(filter[0], problem.conv.groups));
  pixel.back() = group * filter.back() + work.row.back();
  Dims weight = work.row;
  weight.insert(weight.begin(), work.point.back());
  int x = work.load(0, problem.x, pixel, guards);
  if (prologue != nullptr) x = work.splice(*prologue, {x}, {pixel.back()});
  return work.sum_of_products(x, work.load(1, problem.w, weight));
}

/// Sums over the taps and filters that reach one element of x.
Region spell_out_backward_data(const ConvProblem& problem) {
  const Dims& filter = problem.w.shape;
  const Dim filters = floor_div(filter[0], problem.conv.groups);
  Dims summed = spatial(filter);
  summed.push_back(filters);
  SpelledOut work(problem.epilogue, problem.x.shape, summed);
  const Dim k = floor_div(work.point.back(), filter.back()) * filters + work.row.back();
  Dims guards;
  Dims pixel = window_over(problem.conv.window, problem.y.shape, work.point, work.row, guards);
  pixel.back() = k;
  const int y = work.load(0, problem.y, pixel, guards);
  const Dims weight =
      joined(k, {work.row.begin(), work.row.end() - 1}, mod(work.point.back(), filter.back()));
  return work.sum_of_products(y, work.load(1, problem.w, weight));
}

/// Sums over the batch and the places of the window.
Region spell_out_backward_weights(const ConvProblem& problem) {
  const Dims& filter = problem.w.shape;
  SpelledOut work(problem.epilogue, filter, {problem.y.shape.begin(), problem.y.shape.end() - 1});
  Dims place = work.row;
  place.push_back(work.point[0]);
  Dims guards;
  Dims pixel = under_window(problem.conv.window, problem.x.shape, place, spatial(work.point), guards);
  pixel.back() =
      floor_div(work.point[0], floor_div(filter[0], problem.conv.groups)) * filter.back() + work.point.back();
  const int y = work.load(0, problem.y, place);
  return work.sum_of_products(y, work.load(1, problem.x, pixel, guards));
}

Region spell_out(const ConvProblem& problem) {
  switch (problem.direction) {
    case Direction::Forward: return spell_out_forward(problem);
    case Direction::BackwardData: return spell_out_backward_data(problem);
    case Direction::BackwardWeights: return spell_out_backward_weights(problem);
  }
  FERRULE_UNREACHABLE();
}

double typical_size(const Dims& shape) {
  double size = 1;
  for (const Dim dim : shape) size *= static_cast<double>(typical(dim));
  return size;
}

}  // namespace

View View::dense(const Type& type) {
  View view = {.dtype = type.dtype, .shape = type.shape, .strides = dense_strides(type.shape)};
  specialize(view, {});
  return view;
}

bool View::is_dense() const { return strides == dense({dtype, shape}).strides; }

Dims MatMulProblem::result_shape() const {
  Dims shape = a.shape;
  shape.back() = b.shape.back();
  return shape;
}

const View& ConvProblem::input(int slot) const {
  if (slot == 0) return direction == Direction::Forward ? x : y;
  return direction == Direction::BackwardWeights ? x : w;
}

const View& ConvProblem::result() const {
  return direction == Direction::Forward ? y : direction == Direction::BackwardData ? x : w;
}

bool ConvPair::is_well_formed() const {
  const View &x = second.x, &w = second.w;
  const Window& window = second.conv.window;
  const Dims none(window.rank(), 0);
  return first.is_plain_forward() && x.is_dense() && x.offset == 0 && x.shape == first.y.shape &&
         product(w.shape) == w.shape[0] * x.shape.back() && second.conv.groups == 1 &&
         window.strides == Ints(window.rank(), 1) && window.pad_before == none && window.pad_after == none;
}

Region ConvPair::second_epilogue() const {
  Region epilogue = second.epilogue;
  for (Instruction& load : epilogue.body)
    load.slot = load.code == Code::Load ? slot_of(load.slot) : load.slot;
  return epilogue;
}

DType accumulator_type(DType operands, DType result) {
  return is_integer(operands) && bit_width(operands) == 8 && result == DType::I32 ? result
                                                                                  : widened(operands);
}

Region plain_epilogue(DType operands, const View& result) {
  const Dims point = point_in(result.shape);
  RegionBuilder builder;
  const int sum = builder.add({.code = Code::Result, .dtype = accumulator_type(operands, result.dtype)});
  builder.store(result.dtype, 0, dot(point, result.strides), sum);
  return {.outer = variables_among(point), .body = builder.take_body()};
}

const MatMulProblem* product_in(const Problem& problem) {
  if (const auto* gated = problem.as<GatedProblem>()) return &gated->product;
  if (const auto* packed = problem.as<PackedProblem>()) return &packed->product;
  return problem.as<MatMulProblem>();
}

bool is_gated(const Problem& problem) {
  const auto* packed = problem.as<PackedProblem>();
  return packed != nullptr ? packed->is_gated : problem.as<GatedProblem>() != nullptr;
}

const ConvProblem* conv_in(const Problem& problem) {
  const auto* prepared = problem.as<PreparedConvProblem>();
  return prepared != nullptr ? &prepared->conv : problem.as<ConvProblem>();
}

const ConvPair* pair_in(const Problem& problem) {
  if (const auto* separable = problem.as<SeparableProblem>()) return separable;
  return problem.as<BottleneckProblem>();
}

double operation_count(const Problem& contraction) {
  if (const auto* matmul = product_in(contraction)) {
    return 2 * typical_size(matmul->result_shape()) * typical_size({matmul->a.shape.back()});
  }
  const ConvProblem& conv = *conv_in(contraction);
  return 2 * typical_size(conv.y.shape) * typical_size({conv.w.shape.begin() + 1, conv.w.shape.end()});
}

double byte_count(const Problem& contraction) {
  const auto bytes = [](DType dtype, const Dims& shape) {
    return bit_width(dtype) / 8.0 * typical_size(shape);
  };
  if (const auto* p = product_in(contraction)) {
    const auto* packed = contraction.as<PackedProblem>();
    const double weights =
        packed ? typical_size(p->b.shape) * packed->format.packed_bytes() / packed->format.group
               : bytes(p->b.dtype, p->b.shape);
    return bytes(p->a.dtype, p->a.shape) + weights + bytes(p->a.dtype, p->result_shape());
  }
  const ConvProblem& p = *conv_in(contraction);
  return bytes(p.x.dtype, p.x.shape) + bytes(p.w.dtype, p.w.shape) + bytes(p.x.dtype, p.y.shape);
}

std::string to_string(const Problem& problem) {
  const Overloaded describe_work = {
      [](const Region& region) { return "region\n" + to_string(region); },
      [](const MatMulProblem& p) { return describe(p); },
      [](const GatedProblem& p) { return "gated " + describe(p.product); },
      [](const PackedProblem& p) {
        return ferrule::format("{}, {}{}{}", to_string(p.format), p.is_coarse ? "coarse " : "",
                               p.is_gated ? "gated " : "", describe(p.product));
      },
      [](const ConvProblem& p) { return describe(p); },
      [](const PreparedConvProblem& p) { return describe(p.conv) + "prologue\n" + to_string(p.prologue); },
      [](const PreparedProductProblem& p) {
        return ferrule::format("prologue\n{}{}", to_string(p.prologue), to_string(*p.product));
      },
      [](const SeparableProblem& p) { return describe(p); },
      [](const BottleneckProblem& p) { return "stored " + describe(p); },
      [](const AttentionProblem& p) {
        return ferrule::format("{}\n{}\n{}\n{}\n{}\n", Op(p.attention).key(), describe(p.q), describe(p.k),
                               describe(p.v), p.bias ? describe(*p.bias) : "no bias");
      },
      [](const GroupNormProblem& p) {
        return ferrule::format("group norm of {} members, epsilon {}\n{}\n{}", p.members, p.epsilon,
                               describe(p.x), to_string(p.epilogue));
      },
      [](const PlainProblem& p) {
        return ferrule::format("{}\n{} -> {}\n{}", p.op.key(), describe(p.inputs), describe(p.outputs),
                               join(p.is_constant, "", [](bool is) { return is ? "c" : "v"; }));
      },
  };
  return (problem.fast_math ? "fast " : "strict ") + std::visit(describe_work, problem.work);
}

Problem specialized(const Problem& problem, const Bindings& bindings) {
  const auto specialize_views = [&](auto&... views) { (specialize(views, bindings), ...); };
  const auto specialize_product = [&](MatMulProblem& p) {
    specialize_views(p.a, p.b);
    p.epilogue = specialized(std::move(p.epilogue), bindings);
  };
  const auto specialize_conv = [&](ConvProblem& p) {
    specialize_views(p.x, p.w, p.y, p.conv.window.pad_before, p.conv.window.pad_after);
    p.epilogue = specialized(std::move(p.epilogue), bindings);
  };
  const Overloaded specialize_work = {
      [&](Region& region) { region = specialized(std::move(region), bindings); },
      specialize_product,
      [&](GatedProblem& p) { specialize_product(p.product); },
      [&](PackedProblem& p) { specialize_product(p.product); },
      specialize_conv,
      [&](PreparedConvProblem& p) {
        specialize_conv(p.conv);
        p.prologue = specialized(std::move(p.prologue), bindings);
      },
      [&](PreparedProductProblem& p) {
        p = {std::make_shared<Problem>(specialized(*p.product, bindings)),
             specialized(std::move(p.prologue), bindings)};
      },
      [&](ConvPair& p) {
        specialize_conv(p.first);
        specialize_conv(p.second);
      },
      [&](AttentionProblem& p) {
        specialize_views(p.q, p.k, p.v);
        if (p.bias) specialize_views(*p.bias);
      },
      [&](GroupNormProblem& p) {
        specialize_views(p.x);
        p.epilogue = specialized(std::move(p.epilogue), bindings);
      },
      [&](PlainProblem& p) {
        for (Type& type : p.inputs) specialize(type.shape, bindings);
        for (Type& type : p.outputs) specialize(type.shape, bindings);
      },
  };
  Problem result = problem;
  std::visit(specialize_work, result.work);
  return result;
}

std::optional<Region> as_region(const Problem& problem) {
  if (const auto* region = problem.as<Region>()) return *region;
  if (product_in(problem)) return spell_out_product(problem);
  if (const auto* conv = problem.as<ConvProblem>()) return spell_out(*conv);
  if (const auto* p = problem.as<PreparedConvProblem>()) return spell_out_forward(p->conv, &p->prologue);
  return std::nullopt;
}

}  // namespace ferrule

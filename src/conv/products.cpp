#include "conv/products.hpp"

#include <algorithm>

#include "conv/regions.hpp"

namespace ferrule::conv {
namespace {

/// Above the ids of an epilogue's variables.
constexpr int first_id = 100;

Dim size_of(const Dims& variables) { return product(extents_of(variables)); }

/// How far `offset` moves with each step of the variables' row-major position, if that is regular.
std::optional<Dim> stride_along(Dim offset, const Dims& all) {
  const Dims variables = variables_among(all);
  if (variables.empty()) return 0;
  const std::optional<Dim> stride = linear_coefficient(offset, variables.back());
  if (!stride) return std::nullopt;
  const Dim rest = offset - *stride * flatten(variables, extents_of(variables));
  const auto remains = [&](Dim variable) { return depends_on(rest, variable); };
  return std::ranges::any_of(variables, remains) ? std::nullopt : stride;
}

}  // namespace

Terms::Terms(const ConvProblem& conv) {
  const int rank = conv.conv.window.rank();
  const Dim filters = floor_div(conv.w.shape[0], conv.conv.groups);
  image = Dim::index(first_id, conv.y.shape[0]);
  group = Dim::index(first_id + 1, conv.conv.groups);
  filter = Dim::index(first_id + 2, filters);
  channel = Dim::index(first_id + 3, conv.w.shape.back());
  places = point_in(spatial(conv.y.shape), first_id + 4);
  taps = point_in(spatial(conv.w.shape), first_id + 4 + rank);

  const Dims y = joined({{image}, places, {group * filters + filter}});
  const Dims w = joined({{y.back()}, taps, {channel}});
  Dims guards;
  Dims x = under_window(conv.conv.window, conv.x.shape, y, taps, guards);
  x.back() = group * conv.w.shape.back() + channel;

  const auto point_of = [&](const View& view) { return &view == &conv.x ? x : &view == &conv.w ? w : y; };
  const auto access = [&](Buffer buffer, const View& view) {
    return Access{buffer, view.dtype, offset_of(view, point_of(view)), &view == &conv.x ? guards : Dims(),
                  view.is_constant};
  };
  input0 = access(Buffer::Input0, conv.input(0));
  input1 = access(Buffer::Input1, conv.input(1));
  result_point = point_of(conv.result());
}

bool Terms::slice(Direction direction) {
  constexpr int64_t most_slices = 1 << 14;
  if (direction == Direction::BackwardWeights) return false;
  Dim* variable = &image;
  for (size_t axis = 0; direction == Direction::Forward && *variable == 0 && axis + 1 < places.size(); ++axis)
    variable = &places[axis];
  if (*variable == 0 || !variable->extent().is_constant()) return false;
  const int64_t extent = variable->extent().value();
  if (extent > most_slices / slice_count(slices)) return false;

  const Dim symbol = slices.emplace_back(Dim::symbol(format("<slice {}>", slices.size()), {0, extent - 1}));
  const auto replace = [&](Dim& dim) { dim = substitute(dim, *variable, symbol); };
  replace(input0.offset);
  std::ranges::for_each(input0.guards, replace);
  std::ranges::for_each(result_point, replace);
  *variable = 0;
  return true;
}

Dims Arrangement::result_variables() const { return joined({batch, rows, columns}); }

Dims Arrangement::result_shape() const {
  return joined({extents_of(variables_among(batch)), {size_of(rows), size_of(columns)}});
}

std::vector<Arrangement> arrangements(const ConvProblem& conv, const Terms& terms) {
  const Dims pixels = joined({{terms.image}, terms.places});
  const Dims filters = {terms.filter};
  const Dims patch = conv.w.strides.back() == 1 ? joined({terms.taps, {terms.channel}})
                                                : joined({{terms.channel}, terms.taps});
  if (conv.direction == Direction::BackwardWeights) {
    return {{{terms.group}, filters, pixels, patch, terms.input0, terms.input1}};
  }
  const bool is_forward = conv.direction == Direction::Forward;
  const Dims& summed = is_forward ? patch : filters;
  const Dims& kept = is_forward ? filters : patch;
  std::vector<Arrangement> all = {{{terms.group}, pixels, summed, kept, terms.input0, terms.input1}};
  if (conv.x.strides.end()[-2] == 1 || conv.y.strides.end()[-2] == 1) {
    all.push_back({{terms.image, terms.group}, kept, summed, terms.places, terms.input1, terms.input0});
  }
  return all;
}

bool is_pointwise(const ConvProblem& conv) {
  const Window& window = conv.conv.window;
  const Dims zeros(window.rank(), 0);
  return product(spatial(conv.w.shape)) == 1 && window.strides == Ints(window.rank(), 1) &&
         window.pad_before == zeros && window.pad_after == zeros;
}

std::optional<View> as_matrices(const Access& access, const Dims& batch, const Dims& rows,
                                const Dims& columns) {
  if (!access.guards.empty()) return std::nullopt;
  std::vector<Dims> axes;
  for (const Dim variable : variables_among(batch)) axes.push_back({variable});
  axes.insert(axes.end(), {rows, columns});
  const auto at_origin = [](Dim variable) { return variable.is_index() ? 0 : variable; };
  View view = {.dtype = access.dtype,
               .offset = substitute(access.offset, at_origin),
               .is_constant = access.is_constant};
  for (const Dims& axis : axes) {
    const std::optional<Dim> stride = stride_along(access.offset, axis);
    if (!stride) return std::nullopt;
    view.shape.push_back(size_of(axis));
    view.strides.push_back(*stride);
  }
  return view;
}

std::optional<Region> as_product_epilogue(const ConvProblem& conv, const Terms& terms,
                                          const Arrangement& arrangement) {
  if (conv.direction == Direction::BackwardData && !is_pointwise(conv)) return std::nullopt;
  const Dims variables = arrangement.result_variables();
  if (offset_of(conv.result(), terms.result_point) != flatten(variables, extents_of(variables))) {
    return std::nullopt;
  }
  const Dims point = point_in(arrangement.result_shape());
  const Dims from = joined({variables_among(arrangement.batch), arrangement.rows, arrangement.columns});
  const Dims to = joined({{point.begin(), point.end() - 2},
                          unflatten(point.end()[-2], extents_of(arrangement.rows)),
                          unflatten(point.back(), extents_of(arrangement.columns))});
  Dims result_point = terms.result_point;
  for (Dim& at : result_point) at = replaced(at, from, to);
  RegionBuilder builder;
  const int sum = builder.add({.code = Code::Result, .dtype = sum_type(conv)});
  add_epilogue(builder, conv.epilogue, conv.result_shape(), result_point, sum);
  return Region{.outer = variables_among(point), .body = builder.take_body()};
}

}  // namespace ferrule::conv

#include "capi/conv_problem.hpp"

#include <algorithm>
#include <numeric>

#include "capi/tensor.hpp"

namespace ferrule::capi {
namespace {

constexpr int64_t largest_parameter = 1 << 24;

/// Whether some order of its axes makes it dense.
bool has_no_gaps(const Shape& shape, const Ints& strides) {
  std::vector<size_t> axes(shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::sort(axes, {}, [&](size_t axis) { return strides[axis]; });
  int64_t dense = 1;
  for (const size_t axis : axes) {
    if (shape[axis] > 1 && strides[axis] != dense) return false;
    dense *= shape[axis];
  }
  return true;
}

/// Listed channels last.
View view_for(const ferrule_tensor& tensor, const char* name, int32_t rank) try {
  const TensorView given = layout_of(tensor);
  if (tensor.rank != rank || rank < 3 || rank > 5) fail("the tensors must all have 3, 4 or 5 axes");
  if (given.bytes == 0) fail("it is empty");
  Shape shape(given.shape.begin(), given.shape.end());
  Ints strides = given.strides();
  if (!has_no_gaps(shape, strides)) fail("its strides {} leave gaps or overlap", to_string(strides));
  for (int axis = 0; axis < rank; ++axis) strides[axis] = shape[axis] == 1 ? 0 : strides[axis];
  for (Ints* list : {&shape, &strides}) std::rotate(list->begin() + 1, list->begin() + 2, list->end());
  return {given.dtype, to_dims(shape), to_dims(strides)};
} catch (const InputError& error) {
  fail("{}: {}", name, error.what());
}

Ints parameters(const int64_t* given, int count, int64_t least, const char* name) {
  Ints values = given != nullptr ? Ints(given, given + count) : Ints(count, least);
  if (std::ranges::min(values) < least || std::ranges::max(values) > largest_parameter)
    fail("the {} must be {} to {}, but are {}", name, least, largest_parameter, to_string(values));
  return values;
}

void check_types(const ConvProblem& p) {
  const DType dtype = p.x.dtype;
  const bool is_real = is_float(dtype) && !is_storage_type(dtype) && p.y.dtype == dtype;
  const bool is_int8 = dtype == DType::I8 && p.y.dtype == DType::I32 && p.direction == Direction::Forward;
  if (p.w.dtype == dtype && (is_real || is_int8)) return;
  fail("x, w and y are {}, {} and {}; they must have one float type, or forwards be i8, i8 and i32",
       name_of(dtype), name_of(p.w.dtype), name_of(p.y.dtype));
}

void check_shapes(const ConvProblem& p) {
  const auto& [x, w, y, conv, epilogue, direction] = p;
  const int64_t groups = conv.groups;
  if (groups < 1 || x.shape.back() != w.shape.back() * groups || w.shape[0].value() % groups != 0) {
    fail("with {} channels in x, and {} filters of {} in w, there cannot be {} groups",
         x.shape.back().value(), w.shape[0].value(), w.shape.back().value(), groups);
  }
  Dims expected = {x.shape[0], w.shape[0]};
  for (size_t i = 0; i < conv.window.strides.size(); ++i) {
    const Dim padded = x.shape[i + 1] + conv.window.pad_before[i] + conv.window.pad_after[i];
    const Dim span = (w.shape[i + 1] - 1) * conv.window.dilations[i] + 1;
    if (known_lt(padded, span))
      fail("the filter spans {}, but the padded input only {}", span.value(), padded.value());
    expected.push_back(floor_div(padded - span, conv.window.strides[i]) + 1);
  }
  Dims given = y.shape;
  std::rotate(given.begin() + 1, given.end() - 1, given.end());
  if (given != expected) fail("y must be {} but is {}", to_string(expected), to_string(given));
}

}  // namespace

ConvProblem conv_problem(ferrule_conv_direction direction, const ferrule_tensor& x, const ferrule_tensor& w,
                         const ferrule_tensor& y, const int64_t* pads, const int64_t* strides,
                         const int64_t* dilations, int64_t groups) {
  if (direction < FERRULE_CONV_FORWARD || direction > FERRULE_CONV_BACKWARD_WEIGHTS)
    fail("{} is not a ferrule_conv_direction", direction);
  ConvProblem problem = {.x = view_for(x, "x", x.rank),
                         .w = view_for(w, "w", x.rank),
                         .y = view_for(y, "y", x.rank),
                         .conv = {.groups = groups},
                         .direction = static_cast<Direction>(direction)};
  const int axes = x.rank - 2;
  const Dims padding = to_dims(parameters(pads, 2 * axes, 0, "pads"));
  Window& window = problem.conv.window;
  window.strides = parameters(strides, axes, 1, "strides");
  window.dilations = parameters(dilations, axes, 1, "dilations");
  window.pad_before = {padding.begin(), padding.begin() + axes};
  window.pad_after = {padding.begin() + axes, padding.end()};
  check_types(problem);
  check_shapes(problem);
  problem.epilogue = plain_epilogue(problem.w.dtype, problem.result());
  return problem;
}

}  // namespace ferrule::capi

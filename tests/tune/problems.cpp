#include "problems.hpp"

#include <algorithm>

#include "region/region_builder.hpp"

namespace ferrule {
namespace {

View tensor_of(DType dtype, int64_t first, Ints shape, int64_t last, Layout layout) {
  shape.insert(layout == Layout::ChannelsLast ? shape.end() : shape.begin(), last);
  shape.insert(shape.begin(), first);
  View view = View::dense({dtype, to_dims(shape)});
  if (layout == Layout::ChannelsLast) return view;
  for (Dims* axes : {&view.shape, &view.strides})
    std::rotate(axes->begin() + 1, axes->begin() + 2, axes->end());
  return view;
}

}  // namespace

Problem conv_problem(const Geometry& g, Direction direction, DType dtype, Layout layout, bool fast_math) {
  const size_t rank = g.size.size();
  const Window window = {Ints(rank, g.stride), Ints(rank, g.dilation), Dims(rank, g.pad), Dims(rank, g.pad)};
  Ints places;
  for (int axis = 0; axis < window.rank(); ++axis)
    places.push_back(window.positions(axis, g.size[axis], g.taps[axis]).value());
  ConvProblem conv = {
      .x = tensor_of(dtype, g.batch, g.size, g.channels, layout),
      .w = tensor_of(dtype, g.filters, g.taps, g.channels / g.groups, layout),
      .y = tensor_of(is_float(dtype) ? dtype : DType::I32, g.batch, places, g.filters, layout),
      .conv = {window, g.groups},
      .direction = direction};
  conv.w.is_constant = direction == Direction::Forward;
  conv.epilogue = plain_epilogue(dtype, conv.result());
  return {std::move(conv), fast_math};
}

Problem product_problem(int64_t rows, int64_t depth, int64_t columns, DType dtype) {
  MatMulProblem product = {View::dense({dtype, {rows, depth}}), View::dense({dtype, {depth, columns}}),
                           plain_epilogue(dtype, View::dense({dtype, {rows, columns}}))};
  product.b.is_constant = true;
  return {std::move(product)};
}

double bound_for(DType dtype, bool uses_tf32) {
  if (!is_float(dtype)) return 0;
  if (dtype == DType::BF16) return 2e-2;
  return dtype == DType::F16 || uses_tf32 ? 4e-3 : 2e-5;
}

Problem with_bias_residual_relu(Problem problem) {
  auto* const conv = std::get_if<ConvProblem>(&problem.work);
  auto* const product = std::get_if<MatMulProblem>(&problem.work);
  Region& epilogue = conv != nullptr ? conv->epilogue : product->epilogue;
  const Dim columns = (conv != nullptr ? conv->result_shape() : product->result_shape()).back();
  const Instruction store = epilogue.body.back();
  RegionBuilder builder;
  int sum = builder.add(epilogue.body[0]);
  sum = builder.apply(Fn::Add,
                      {sum, builder.load(store.dtype, 2, columns == 1 ? 0 : epilogue.outer.back(), {})});
  sum = builder.apply(Fn::Add, {sum, builder.load(store.dtype, 3, store.index, {})});
  builder.store(store.dtype, 0, store.index, builder.apply(Fn::Relu, {sum}));
  epilogue.body = builder.take_body();
  return problem;
}

}  // namespace ferrule

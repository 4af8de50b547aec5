// Operators that put the contents of windows back into an image.
#include <utility>

#include "import/onnx/operators/common.hpp"
#include "import/onnx/operators/window_geometry.hpp"
#include "ops/scatter.hpp"

namespace ferrule::onnx {
namespace {

Results max_unpool(Builder& b, const Call& call) {
  const Value x = call.input(0, 3);
  const Value indices = expect_shape(b, "the indices", index_input(b, call, 1, 0, max_rank), x.shape());
  Dims shape = x.shape();
  if (call.has_input(2)) {
    shape = call.known_sizes(2);
    expect_count("the output's shape", shape.size(), x.rank());
  } else {
    const Window window = stated_window(call, x.rank() - 2);
    call.attribute("kernel_shape");
    const Ints kernel = positive_list(call, "kernel_shape", window.rank());
    for (int axis = 0; axis < window.rank(); ++axis) {
      const Dim pads = window.pad_before[axis] + window.pad_after[axis];
      shape[axis + 2] = (x.dim(axis + 2) - 1) * window.strides[axis] + kernel[axis] - pads;
    }
  }
  expect_sizes(b, "the output's shape", shape);
  return b.reshape(
      scatter(b, ScatterKind::Replace, b.full({x.dtype(), {product(shape)}}, 0), 0, {indices}, x), shape);
}

/// Adds up in the padded image, with all planes side by side so that each update is a long run.
Results columns_to_image(Builder& b, const Call& call) {
  const Value x = call.input(0, 3, 3);
  const Dims image = call.known_sizes(1), kernel = call.known_sizes(2);
  const int rank = static_cast<int>(image.size());
  check_rank(2 * image.size());
  expect_count("the block's shape", kernel.size(), expect_positive("the image's rank", rank));
  expect_sizes(b, "the shapes", joined(image, kernel));
  Window window = stated_window(call, rank);
  const Dims places = window_places(b, window, image, kernel);
  const Dim channels = exact_quotient(b, "the rows", x.dim(1), product(kernel)), planes = x.dim(0) * channels;
  const Value columns = b.transpose(b.reshape(x, {planes, product(kernel), product(places)}), {2, 1, 0});

  const Dims before = std::exchange(window.pad_before, Dims(rank));
  Dims padded = image;
  for (int axis = 0; axis < rank; ++axis) padded[axis] += before[axis] + window.pad_after[axis];
  Value y = scatter(b, ScatterKind::Sum, b.full({x.dtype(), joined(padded, {planes})}, 0), 0,
                    tap_coordinates(b, window, places, kernel),
                    b.reshape(columns, joined(joined(places, kernel), {planes})));
  for (int axis = 0; axis < rank; ++axis) y = b.slice(y, axis, before[axis], image[axis]);
  return b.reshape(b.transpose(b.reshape(y, {product(image), planes}), {1, 0}),
                   joined({x.dim(0), channels}, image));
}

}  // namespace

Importers unpooling_importers() {
  return {
      {"Col2Im", columns_to_image},
      {"MaxUnpool", max_unpool},
  };
}

}  // namespace ferrule::onnx

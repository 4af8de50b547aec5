#include "import/onnx/operators/window_geometry.hpp"

#include "import/onnx/operators/common.hpp"

namespace ferrule::onnx {

Ints positive_list(const Call& call, std::string_view name, size_t rank) {
  Ints values = call.integers(name, {});
  if (values.empty()) values.assign(rank, 1);
  expect_count(name, values.size(), rank);
  for (int64_t value : values) expect_positive(format("an element of {}", name), value);
  return values;
}

std::string_view auto_pad(const Call& call) {
  return call.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

Window stated_window(const Call& call, int rank) {
  Ints pads = call.integers("pads", {});
  if (pads.empty() || auto_pad(call) != "NOTSET") pads.assign(2 * static_cast<size_t>(rank), 0);
  expect_count("pads", pads.size(), 2 * static_cast<size_t>(rank));
  return {positive_list(call, "strides", rank), positive_list(call, "dilations", rank),
          Dims(pads.begin(), pads.begin() + rank), Dims(pads.begin() + rank, pads.end())};
}

Dims window_places(Builder& b, const Window& window, const Dims& image, const Dims& kernel) {
  Dims places;
  for (int axis = 0; axis < window.rank(); ++axis)
    places.push_back(window.positions(axis, image[axis], kernel[axis]));
  expect_sizes(b, "the number of windows", places);
  return places;
}

Values tap_coordinates(Builder& b, const Window& window, const Dims& places, const Dims& kernel) {
  const Dims shape = joined(places, kernel);
  Values coordinates;
  for (int axis = 0; axis < window.rank(); ++axis) {
    const Value place = b.mul(b.iota(shape, axis), b.dim_value(window.strides[axis]));
    const Value tap = b.mul(b.iota(shape, window.rank() + axis), b.dim_value(window.dilations[axis]));
    coordinates.push_back(b.sub(b.add(place, tap), b.dim_value(window.pad_before[axis])));
  }
  return coordinates;
}

}  // namespace ferrule::onnx

#include "import/onnx/sparse_tensor.hpp"

#include <cstring>

#include "base/named_recipe.hpp"
#include "import/onnx/limits.hpp"
#include "import/onnx/wire.hpp"

namespace ferrule::onnx {
namespace {

Shape dense_shape(std::string_view message) {
  Shape shape;
  for (wire::Reader reader = wire::open(message); reader.next(3);) {
    if (reader.tag_and_type() != wire::varint(3) && reader.tag_and_type() != wire::delimited(3))
      fail("the sparse tensor is damaged");
    wire::each_integer(reader, [&](int64_t size) { shape.push_back(size); });
  }
  check_rank(shape.size());
  return shape;
}

/// The indices are either positions already, or a row of coordinates for each value.
Ints flat_positions(const Blob& indices, int64_t count, const Shape& shape) {
  const Shape flat = {element_count(shape)}, &extents = indices.shape().size() == 1 ? flat : shape;
  if (indices.shape() != Shape{count} && indices.shape() != Shape{count, std::ssize(shape)})
    fail("sparse indices {} do not fit {} values in {}", to_string(indices.shape()), count, to_string(shape));
  const Ints numbers = indices.load().to_integers();
  Ints positions(count);
  auto index = numbers.begin();
  for (int64_t& position : positions) {
    for (const int64_t extent : extents) {
      if (*index < 0 || *index >= extent)
        fail("sparse index {} is out of range for {}", *index, to_string(shape));
      position = position * extent + *index++;
    }
  }
  return positions;
}

}  // namespace

Blob read_sparse(TensorReader& tensors, std::string_view message) try {
  const Shape shape = dense_shape(message);
  const Blob values = tensors.read(wire::find(message, 1));
  const Ints positions = flat_positions(tensors.read(wire::find(message, 2)), values.size(), shape);
  const auto spread = [=] {
    const Tensor stored = values.load();
    Tensor dense(values.dtype(), shape);
    const int64_t width = byte_size(dense.dtype());
    std::memset(dense.data(), 0, dense.bytes());
    for (int64_t i = 0; i < stored.size(); ++i)
      std::memcpy(dense.data() + positions[i] * width, stored.data() + i * width, width);
    return dense;
  };
  return {values.dtype(), shape, NamedRecipe{"sparse " + tensors.file().place_of(message), spread}};
} catch (const protozero::exception&) {
  fail("the sparse tensor is damaged");
}

}  // namespace ferrule::onnx

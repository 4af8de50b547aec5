// The numbers are those of types.proto and tensor.proto.
#include "import/tf/constants.hpp"

#include <algorithm>

#include "import/onnx/tensor_reader.hpp"
#include "import/onnx/wire.hpp"
#include "import/tf/graph_def.hpp"

namespace ferrule::tf {
namespace {

namespace wire = onnx::wire;

struct ElementType {
  std::string_view name;
  /// 0 if we lack the type.
  int64_t in_onnx = 0;
  /// The field that lists elements of this type.
  uint32_t field = 0;
};

// clang-format off
constexpr ElementType element_types[] = {
    {"invalid"}, {"float32", 1, 5}, {"float64", 11, 6}, {"int32", 6, 7}, {"uint8", 2, 7}, {"int16", 5, 7},
    {"int8", 3, 7}, {"string"}, {"complex64"}, {"int64", 7, 10}, {"bool", 9, 11}, {"qint8"}, {"quint8"},
    {"qint32"}, {"bfloat16", 16, 13}, {"qint16"}, {"quint16"}, {"uint16", 4, 7}, {"complex128"},
    {"float16", 10, 13}, {"resource"}, {"variant"}, {"uint32", 12, 16}, {"uint64", 13, 17},
};
// clang-format on

const ElementType& find_type(int64_t code) {
  if (code < 0 || code >= std::ssize(element_types)) fail("element type {} is not supported", code);
  const ElementType& type = element_types[code];
  if (type.in_onnx == 0) {
    fail("element type {} is not supported; use bool, integers or floats of 16 to 64 bits", type.name);
  }
  return type;
}

/// The bytes of the elements in a typed field. Narrow floats are listed by their bits.
std::string listed_bytes(std::string_view message, uint32_t field, DType dtype) {
  const bool is_fixed = dtype == DType::F32 || dtype == DType::F64;
  std::string bytes;
  const auto append = [&](auto bits) {
    bytes.append(reinterpret_cast<const char*>(&bits), byte_size(dtype));
  };
  for (wire::Reader reader = wire::open(message); reader.next(field);) {
    const uint32_t found = reader.tag_and_type();
    if (found == wire::fixed32(5)) {
      append(reader.get_fixed32());
    } else if (found == wire::fixed64(6)) {
      append(reader.get_fixed64());
    } else if (is_fixed && found == wire::delimited(field)) {
      bytes += wire::bytes(reader);
    } else if (!is_fixed && (found == wire::varint(field) || found == wire::delimited(field))) {
      wire::each_integer(reader, [&](int64_t bits) { append(dtype == DType::Bool ? bits != 0 : bits); });
    } else {
      reader.skip();
    }
  }
  return bytes;
}

Value constant_of(Builder& b, DType dtype, const Shape& shape, std::string_view bytes) {
  const Tensor tensor(dtype, shape);
  std::ranges::copy(bytes, tensor.data<char>());
  return b.constant(tensor);
}

/// A list that is too short goes on with its last element, or with zeros if it has none.
Value from_list(Builder& b, DType dtype, const Shape& shape, std::string_view bytes) {
  const int64_t width = byte_size(dtype), listed = std::ssize(bytes) / width, size = element_count(shape);
  if (listed > size || std::ssize(bytes) % width != 0) {
    fail("{}{} lists {} bytes; it is damaged, so freeze the graph again", name_of(dtype), to_string(shape),
         bytes.size());
  }
  if (listed == size) return constant_of(b, dtype, shape, bytes);
  if (listed == 0) return b.full({dtype, to_dims(shape)}, 0);
  const Value last = constant_of(b, dtype, {}, bytes.substr(bytes.size() - width));
  if (listed == 1) return b.broadcast(last, to_dims(shape));
  return b.reshape(b.pad(constant_of(b, dtype, {listed}, bytes), {0}, {size - listed}, last), to_dims(shape));
}

Value from_content(Builder& b, const MappedFile& file, DType dtype, const Shape& shape,
                   std::string_view bytes) {
  const int64_t needed = byte_size(dtype, element_count(shape));
  if (std::ssize(bytes) != needed) {
    fail("{}{} needs {} bytes but the file holds {}; it is damaged, so freeze the graph again",
         name_of(dtype), to_string(shape), needed, bytes.size());
  }
  // A file may say "true" with any byte.
  return b.cast(b.constant(file.blob(dtype == DType::Bool ? DType::U8 : dtype, shape, bytes)), dtype);
}

}  // namespace

int64_t onnx_element_type(int64_t code) { return find_type(code).in_onnx; }

DType element_type(int64_t code) { return onnx::element_type(onnx_element_type(code)); }

Value read_constant(Builder& b, const MappedFile& file, std::string_view message) try {
  wire::Reader reader = wire::open(message);
  const int64_t code = reader.next(1, wire::Encoding::varint) ? reader.get_int64() : 0;
  const DType dtype = element_type(code);
  const auto dimensions = parse_shape(wire::find(message, 2));
  if (!dimensions) fail("the tensor has no shape; it is damaged, so freeze the graph again");
  Shape shape;
  for (const onnx::DimensionProto& dimension : *dimensions) shape.push_back(dimension.size);
  const std::string_view content = wire::find(message, 4);
  if (!content.empty()) return from_content(b, file, dtype, shape, content);
  return from_list(b, dtype, shape, listed_bytes(message, find_type(code).field, dtype));
} catch (const protozero::exception&) {
  fail("the tensor is truncated or damaged; download or freeze the graph again");
}

}  // namespace ferrule::tf

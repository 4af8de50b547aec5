#include "onnx_writer.hpp"

#include <protozero/pbf_writer.hpp>

namespace ferrule::test {
namespace {

using Writer = protozero::pbf_writer;

std::string tensor_proto(const std::string& name, const Tensor& value) {
  std::string bytes;
  Writer tensor(bytes);
  for (const int64_t size : value.shape()) tensor.add_int64(1, size);
  tensor.add_int32(2, value.dtype());
  tensor.add_string(8, name);
  tensor.add_bytes(9, static_cast<const char*>(value.data()),
                   value.size() * ferrule_dtype_size(value.dtype()));
  return bytes;
}

/// Each writes a value and returns its AttributeType.
struct AttributeWriter {
  Writer& to;

  int operator()(float value) const { return to.add_float(2, value), 1; }
  int operator()(int value) const { return to.add_int64(3, value), 2; }
  int operator()(const std::string& value) const { return to.add_string(4, value), 3; }
  int operator()(const Tensor& value) const { return to.add_message(5, tensor_proto("", value)), 4; }
  int operator()(const Graph* value) const { return to.add_message(6, value->bytes()), 5; }
  int operator()(const std::vector<float>& values) const {
    return to.add_packed_float(7, values.begin(), values.end()), 6;
  }
  int operator()(const Shape& values) const {
    return to.add_packed_int64(8, values.begin(), values.end()), 7;
  }
  int operator()(const Graph::Names& values) const {
    for (const std::string& value : values) to.add_string(9, value);
    return 8;
  }
};

}  // namespace

Graph& Graph::input(const std::string& name, const Sizes& sizes, ferrule_dtype dtype) {
  std::string shape;
  for (const auto& size : sizes) {
    Writer whole(shape), dimension(whole, 1);
    size.index() == 0 ? dimension.add_int64(1, std::get<0>(size))
                      : dimension.add_string(2, std::get<1>(size));
  }
  Writer graph(bytes_), info(graph, 11);
  info.add_string(1, name);
  Writer type(info, 2), tensor(type, 1);
  tensor.add_int32(1, dtype);
  tensor.add_message(2, shape);
  return *this;
}

Graph& Graph::constant(const std::string& name, const Tensor& value) {
  Writer(bytes_).add_message(5, tensor_proto(name, value));
  return *this;
}

Graph& Graph::node(const std::string& op, const Names& inputs, const Names& outputs,
                   const std::vector<std::pair<std::string, Attribute>>& attributes) {
  Writer graph(bytes_), node(graph, 1);
  for (const std::string& name : inputs) node.add_string(1, name);
  for (const std::string& name : outputs) node.add_string(2, name);
  const size_t dot = op.rfind('.');
  node.add_string(4, op.substr(dot + 1));
  if (dot != std::string::npos) node.add_string(7, op.substr(0, dot));
  for (const auto& [name, value] : attributes) {
    Writer attribute(node, 5);
    attribute.add_string(1, name);
    attribute.add_int32(20, std::visit(AttributeWriter{attribute}, value));
  }
  return *this;
}

Graph& Graph::output(const std::string& name) {
  Writer graph(bytes_);
  Writer(graph, 12).add_string(1, name);
  return *this;
}

std::string Graph::model() const {
  std::string bytes;
  Writer model(bytes);
  model.add_int64(1, 10);
  model.add_message(7, bytes_);
  Writer(model, 8).add_int64(2, 18);
  return bytes;
}

}  // namespace ferrule::test

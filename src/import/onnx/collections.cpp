#include "import/onnx/collections.hpp"

#include <algorithm>
#include <utility>

#include "import/onnx/operators/common.hpp"
#include "import/onnx/tensor_reader.hpp"

namespace ferrule::onnx {
namespace {

/// The operands are the tensors or the two packed ones, and last an optional's flag.
struct Handle {
  static const OpKind kind;
  Form form;
  bool is_packed = false;
};

constinit const OpKind Handle::kind = {
    .name = "collection",
    .visit =
        [](const Op* from, Fields& f) {
          Handle op = *from->as<Handle>();
          bool has_rank = op.form.shape.has_value();
          Dims shape = op.form.shape.value_or(Dims());
          f("dtype", op.form.dtype), f("has_rank", has_rank), f("shape", shape), f("packed", op.is_packed);
          f("sequence", op.form.is_sequence), f("optional", op.form.is_optional),
              f("empty", op.form.is_empty);
          return *from;
        },
    .infer =
        [](const Op& op, const Types&) {
          return Types{{op.as<Handle>()->form.dtype, {0}}};
        },
};

Value no_elements(Builder& b, DType dtype, const Shape& shape) { return b.constant(Tensor(dtype, shape)); }

/// The shape of the tensor whose row of sizes this is.
Dims shape_from(Builder& b, KnownValues& known, const Form& form, Value row) {
  if (!form.shape) {
    std::optional<Dims> sizes = known.dims(row);
    if (!sizes) fail("the tensors of the sequence must all have one rank, which the model must state");
    std::erase(*sizes, varying);
    return *sizes;
  }
  Dims shape = *form.shape;
  Ints open;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] == varying) open.push_back(axis);
  }
  if (open.empty()) return shape;
  const Dims sizes =
      known.read_sizes(b, b.gather(row, 0, {list_value(b, to_dims(open), {std::ssize(open)})}));
  for (size_t i = 0; i < open.size(); ++i) shape[open[i]] = sizes[i];
  return shape;
}

}  // namespace

bool is_collection(Value value) { return value.node().is<Handle>(); }

Value handle_of(Builder& b, const Collection& collection) {
  Values parts = collection.is_packed() ? Values{collection.elements, collection.shapes} : collection.tensors;
  if (collection.form.is_optional) parts.push_back(collection.is_present);
  return b.make(Handle{collection.form, collection.is_packed()}, parts);
}

Collection collection_of(Value value) {
  if (!is_collection(value)) return {.form = {value.dtype(), value.shape()}, .tensors = {value}};
  const auto& handle = value.node().attrs<Handle>();
  Values parts = value.node().inputs();
  Value is_present;
  if (handle.form.is_optional) is_present = parts.back(), parts.pop_back();
  if (handle.is_packed) return {handle.form, is_present, {}, parts[0], parts[1]};
  return {handle.form, is_present, parts};
}

Collection sequence_of(const Values& tensors, DType dtype) {
  Form form = {.dtype = dtype, .is_sequence = true, .is_empty = true};
  for (const Value tensor : tensors) form = either(form, {tensor.dtype(), tensor.shape(), true});
  return {.form = form, .tensors = tensors};
}

Value shape_row(Builder& b, const Dims& shape) {
  if (std::ssize(shape) > max_packed_rank)
    fail("a tensor in this sequence has more than {} axes, which is the limit", max_packed_rank);
  return list_value(b, joined(shape, Dims(max_packed_rank - shape.size(), -1)), {1, max_packed_rank});
}

Collection packed(Builder& b, Collection collection) {
  if (collection.is_packed()) return collection;
  Values elements, rows;
  for (const Value tensor : std::exchange(collection.tensors, {})) {
    elements.push_back(b.reshape(tensor, {tensor.type().size()}));
    rows.push_back(shape_row(b, tensor.shape()));
  }
  collection.elements = rows.empty() ? no_elements(b, collection.form.dtype, {0}) : b.concat(elements, 0);
  collection.shapes = rows.empty() ? no_elements(b, DType::I64, {0, max_packed_rank}) : b.concat(rows, 0);
  return collection;
}

Value sizes_in(Builder& b, Value shapes) {
  return b.reshape(b.reduce(ReduceKind::Prod, b.apply(Fn::Abs, shapes), {1}), {shapes.dim(0)});
}

Value tensor_at(Builder& b, KnownValues& known, const Collection& collection, Value position) {
  if (collection.form.is_empty) fail("the sequence is empty");
  if (!collection.is_packed()) {
    const int64_t length = std::ssize(collection.tensors);
    if (const auto at = known.dims(position); at && is_static(*at)) {
      const int64_t i = at->front().value();
      if (i < -length || i >= length) fail("position {} is outside a sequence of {}", i, length);
      return collection.tensors[i < 0 ? i + length : i];
    }
  }
  const Collection whole = packed(b, collection);
  const Dims shape = shape_from(b, known, whole.form, b.gather(whole.shapes, 0, {position}));
  const Value sizes = sizes_in(b, whole.shapes);
  const Value start = b.gather(b.sub(b.make(Scan{0}, {sizes}), sizes), 0, {position});
  return b.reshape(b.gather(whole.elements, 0, {b.add(positions(b, product(shape)), start)}), shape);
}

Value unwrapped(Builder& b, KnownValues& known, Value value) {
  Collection held = collection_of(value);
  if (!held.form.is_optional) return value;
  const Dim is_present = known.read(b, held.is_present).value()[0];
  b.graph().assume(is_present - 1,
                   format("node {} needs a value, but the optional is empty", quote(b.node_name())));
  held.form.is_optional = false;
  return held.form.is_sequence ? handle_of(b, held) : tensor_at(b, known, held, b.integer(DType::I64, 0));
}

Form either(const Form& a, const Form& b) {
  if (a.is_sequence != b.is_sequence) fail("a value is a sequence one time and no sequence another");
  Form form = a.is_empty ? b : a;
  form.is_optional = a.is_optional || b.is_optional;
  if (a.is_empty || b.is_empty) return form;
  if (a.dtype != b.dtype)
    fail("a value holds {} one time and {} another", name_of(a.dtype), name_of(b.dtype));
  if (!a.shape || !b.shape || a.shape->size() != b.shape->size()) {
    if (form.is_tensor())
      fail("a tensor has {} axes one time and {} another, but its rank must not change", a.shape->size(),
           b.shape->size());
    form.shape.reset();
    return form;
  }
  for (size_t axis = 0; axis < a.shape->size(); ++axis) {
    if ((*a.shape)[axis] != (*b.shape)[axis]) (*form.shape)[axis] = varying;
  }
  return form;
}

Form declared_form(const ValueInfoProto& info) {
  if (!info.element_type) fail("only tensors, sequences of tensors and optionals of either are supported");
  Form form = {element_type(*info.element_type), std::nullopt, info.is_sequence, info.is_optional};
  if (!info.shape) return form;
  form.shape.emplace();
  for (const DimensionProto& dimension : *info.shape)
    form.shape->emplace_back(std::max(dimension.size, varying));
  return form;
}

Types part_types(const Form& form) {
  if (form.is_tensor()) return {{form.dtype, form.shape.value()}};
  Types types = {{form.dtype, {varying}}, {DType::I64, {varying, max_packed_rank}}};
  if (form.is_optional) types.push_back({DType::Bool, {}});
  return types;
}

std::vector<std::string> part_names(std::string_view name, const Form& form) {
  std::vector<std::string> names = {std::string(name)};
  if (!form.is_tensor()) names.push_back(format("{}.shapes", name));
  if (form.is_optional) names.push_back(format("{}.present", name));
  return names;
}

Values parts_of(Builder& b, Value value, const Form& form) {
  if (form.is_tensor()) return {value};
  Collection collection = collection_of(value);
  if (collection.form.is_empty) collection = {.form = form, .is_present = collection.is_present};
  collection = packed(b, collection);
  Values parts = {collection.elements, collection.shapes};
  if (form.is_optional)
    parts.push_back(collection.is_present ? collection.is_present : b.scalar(DType::Bool, 1));
  return parts;
}

Value from_parts(Builder& b, const Form& form, std::span<const Value>& parts) {
  const std::span<const Value> own = parts.first(form.is_tensor() ? 1 : form.is_optional ? 3 : 2);
  parts = parts.subspan(own.size());
  if (form.is_tensor()) return own[0];
  return handle_of(b, {form, form.is_optional ? own[2] : Value(), {}, own[0], own[1]});
}

}  // namespace ferrule::onnx

// Sequences and optionals exist only during import. In the graph they are plain tensors:
//
//   a sequence whose length is known   its tensors
//   any other sequence, packed         T[total], the elements of all its tensors one after the other, and
//                                      i64[length, 8], a row of sizes for each, filled up with -1
//   an optional                        bool[], whether it holds anything, and a sequence. An optional tensor
//                                      is a sequence of at most one
//
// So no pass, target or runtime knows of them. Importers pass one around as a handle: a Value of a node that
// holds those tensors together, and that nothing in the finished graph reads.
#pragma once

#include "import/onnx/known_values.hpp"
#include "import/onnx/proto.hpp"

namespace ferrule::onnx {

/// The most axes of a tensor in a packed sequence.
constexpr int64_t max_packed_rank = 8;
/// In a Form, a size that is not always the same.
constexpr int64_t varying = -1;

/// What holds for a tensor, a sequence or an optional however the run goes.
struct Form {
  DType dtype = DType::F32;
  /// Of the tensor, or of each one within. Absent if even the rank varies.
  std::optional<Dims> shape = std::nullopt;
  bool is_sequence = false, is_optional = false;
  /// There is never a tensor within, so the type and shape say nothing.
  bool is_empty = false;

  bool is_tensor() const { return !is_sequence && !is_optional; }
  bool operator==(const Form&) const = default;
};

struct Collection {
  Form form;
  /// Only for an optional.
  Value is_present = {};
  /// Either these,
  Values tensors = {};
  /// or these two.
  Value elements = {}, shapes = {};

  bool is_packed() const { return static_cast<bool>(shapes); }
  Dim length() const { return is_packed() ? shapes.dim(0) : std::ssize(tensors); }
};

bool is_collection(Value value);
Value handle_of(Builder& b, const Collection& collection);
/// A tensor gives a collection that holds just it.
Collection collection_of(Value value);
inline Form form_of(Value value) { return collection_of(value).form; }

/// A sequence of these, which have one element type. `dtype` is for an empty one.
Collection sequence_of(const Values& tensors, DType dtype);
Collection packed(Builder& b, Collection collection);
/// The elements of each tensor of a packed sequence, as i64[length].
Value sizes_in(Builder& b, Value shapes);
/// i64[1, 8].
Value shape_row(Builder& b, const Dims& shape);
/// `position` is an integer of rank 0 that may count from the end. The host reads any size that varies.
Value tensor_at(Builder& b, KnownValues& known, const Collection& collection, Value position);
/// What an optional holds, under the guard that it holds something. Any other value stays as it is.
Value unwrapped(Builder& b, KnownValues& known, Value value);

/// The form that covers both. An InputError if there is none: tensors must agree in rank.
Form either(const Form& a, const Form& b);
Form declared_form(const ValueInfoProto& info);

// How a value crosses into or out of a graph: as one tensor, or as the two or three of a packed collection.

/// With `varying` where the form leaves a size open.
Types part_types(const Form& form);
/// "x" or, for a collection, "x", "x.shapes" and perhaps "x.present".
std::vector<std::string> part_names(std::string_view name, const Form& form);
/// `form` covers the value's own.
Values parts_of(Builder& b, Value value, const Form& form);
/// Takes as many from the front of `parts` as the form has.
Value from_parts(Builder& b, const Form& form, std::span<const Value>& parts);

}  // namespace ferrule::onnx

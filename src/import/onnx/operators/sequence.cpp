// Sequences and optionals. Each operator works on the tensors themselves while their number and the position
// are known, and otherwise on the packed form of collections.hpp.
#include <algorithm>

#include "import/onnx/collections.hpp"
#include "import/onnx/control_flow.hpp"
#include "import/onnx/operators/common.hpp"
#include "import/onnx/tensor_reader.hpp"

namespace ferrule::onnx {
namespace {

/// SplitToSequence packs more parts than this.
constexpr int64_t most_listed = 1024;

Collection sequence_input(Builder& b, const Call& call, size_t i = 0) {
  if (!form_of(call.any_input(i)).is_sequence)
    fail("input {} must be a sequence", quote(call.node.inputs[i]));
  return collection_of(unwrapped(b, call.known, call.any_input(i)));
}

/// Input `i`, counted from the front, up to `last`. Without that input it is `last`.
Dim position_input(Builder& b, const Call& call, size_t i, Dim length, Dim last) {
  const Dim given = call.has_input(i) ? call.known_dim(i) : last;
  const Dim position = given + is_less(given, 0) * length;
  const std::string reason = format("node {}: position {} is outside a sequence of {}", quote(b.node_name()),
                                    to_string(given), to_string(length));
  b.graph().assume(position, reason);
  b.graph().assume(last - position, reason);
  return position;
}

/// How many elements come before the tensor at `position` of a packed sequence.
Dim offset_of(Builder& b, KnownValues& known, const Collection& sequence, Dim position) {
  if (position == 0) return 0;
  if (position == sequence.length()) return sequence.elements.dim(0);
  const Value earlier = sizes_in(b, b.slice(sequence.shapes, 0, 0, position));
  return known.read_sizes(b, b.reduce(ReduceKind::Sum, earlier, {0}))[0];
}

/// `sequence` with the tensors from `first` up to `last` replaced by `tensors`.
Value spliced(Builder& b, KnownValues& known, Collection sequence, Dim first, Dim last,
              const Values& tensors) {
  if (!sequence.is_packed() && first.is_constant()) {
    Values& all = sequence.tensors;
    all.insert(all.erase(all.begin() + first.value(), all.begin() + last.value()), tensors.begin(),
               tensors.end());
    return handle_of(b, sequence_of(all, sequence.form.dtype));
  }
  const Collection inserted = packed(b, sequence_of(tensors, sequence.form.dtype));
  if (sequence.form.is_empty) return handle_of(b, inserted);
  sequence = packed(b, sequence);
  sequence.form = either(sequence.form, inserted.form);
  const auto splice = [&](Value x, Dim begin, Dim end, Value middle) {
    return b.concat({b.slice(x, 0, 0, begin), middle, b.slice(x, 0, end, x.dim(0) - end)}, 0);
  };
  const Dim begin = offset_of(b, known, sequence, first);
  const Dim end = last == first ? begin : offset_of(b, known, sequence, last);
  sequence.elements = splice(sequence.elements, begin, end, inserted.elements);
  sequence.shapes = splice(sequence.shapes, first, last, inserted.shapes);
  return handle_of(b, sequence);
}

Value appended(Builder& b, KnownValues& known, Value handle, Value tensor) {
  if (is_collection(tensor)) fail("a sequence can hold only tensors");
  const Collection sequence = collection_of(handle);
  return spliced(b, known, sequence, sequence.length(), sequence.length(), {tensor});
}

Results sequence_empty(Builder& b, const Call& call) {
  return handle_of(b, sequence_of({}, element_type(call.integer("dtype", 1))));
}

Results sequence_construct(Builder& b, const Call& call) {
  return handle_of(b, sequence_of(call.all_inputs(), call.input(0).dtype()));
}

Results sequence_length(Builder& b, const Call& call) {
  return b.dim_value(sequence_input(b, call).length());
}

Results sequence_at(Builder& b, const Call& call) {
  return tensor_at(b, call.known, sequence_input(b, call), call.scalar_input(b, 1));
}

Results sequence_insert(Builder& b, const Call& call) {
  const Collection sequence = sequence_input(b, call);
  const Dim position = position_input(b, call, 2, sequence.length(), sequence.length());
  return spliced(b, call.known, sequence, position, position, {call.input(1)});
}

Results sequence_erase(Builder& b, const Call& call) {
  const Collection sequence = sequence_input(b, call);
  const Dim position = position_input(b, call, 1, sequence.length(), sequence.length() - 1);
  return spliced(b, call.known, sequence, position, position + 1, {});
}

Dims with_size(Dims shape, int64_t axis, Dim size) {
  shape[axis] = size;
  return shape;
}

/// Parts of `chunk` along the axis, and a shorter last one for what is left over.
Collection packed_chunks(Builder& b, Value x, int64_t axis, Dim chunk, bool keeps_axis) {
  const Dim whole = floor_div(x.dim(axis), chunk), rest = mod(x.dim(axis), chunk);
  const Dim outer = product(sizes_of(x, 0, axis)), inner = product(sizes_of(x, axis + 1, x.rank()));
  const auto flat = [&](Value part) { return b.reshape(part, {part.type().size()}); };
  const auto rows = [&](const Dims& shape, Dim count) {
    return b.broadcast(shape_row(b, shape), {count, max_packed_rank});
  };

  Dims shape = with_size(x.shape(), axis, chunk);
  if (!keeps_axis) shape.erase(shape.begin() + axis);
  const Value chunks = b.reshape(b.slice(x, axis, 0, whole * chunk), {outer, whole, chunk * inner});
  Collection result = {.form = {x.dtype(), shape, true},
                       .elements = flat(b.transpose(chunks, {1, 0, 2})),
                       .shapes = rows(shape, whole)};
  if (rest == 0) return result;
  result.form.shape = with_size(shape, axis, varying);
  result.elements = b.concat({result.elements, flat(b.slice(x, axis, whole * chunk, rest))}, 0);
  result.shapes = b.concat({result.shapes, rows(with_size(shape, axis, rest), is_less(0, rest))}, 0);
  return result;
}

/// For a list of sizes that is too long to read at once, or whose length is open.
Value split_in_loop(Builder& b, const Call& call, int64_t axis) {
  const Value x = call.input(0), sizes = b.cast(call.input(1), DType::I64);
  const Value ends = b.make(Scan{0}, {sizes});
  b.assume_equal(call.known.read_sizes(b, b.reduce(ReduceKind::Sum, sizes, {0}))[0], x.dim(axis));
  const auto fill = [&](Builder& inner, Draft& into, Value number, const Values& carried) {
    const auto own = [&](Value list) { return inner.gather(into.use(list), 0, {number}); };
    const Value start = inner.sub(own(ends), own(sizes));
    const Value slices = inner.add(positions(inner, into.known.read_sizes(inner, own(sizes))[0]), start);
    return Trip{{appended(inner, into.known, carried[0], inner.gather(into.use(x), axis, {slices}))}};
  };
  return repeat(b, call.draft, sizes.dim(0), {handle_of(b, sequence_of({}, x.dtype()))}, fill)[0];
}

Results split_to_sequence(Builder& b, const Call& call) {
  const Value x = call.input(0, 1);
  const int64_t axis = call.axis(x.rank(), 0);
  const bool keeps_axis = call.has_input(1) || call.flag("keepdims", true);
  const Dim length = x.dim(axis);
  Dims sizes;
  if (call.has_input(1) && call.input(1, 0, 1).rank() == 1) {
    const std::optional<Dims> listed = call.known.read(b, call.input(1), {.min = 0});
    if (!listed) return split_in_loop(b, call, axis);
    sizes = *listed;
    expect_sizes(b, "the sizes", sizes);
  } else {
    const Dim chunk = call.has_input(1) ? call.known_sizes(1)[0] : 1;
    b.graph().assume(chunk - 1, "the size of a split must be positive");
    const Dim count = ceil_div(length, chunk);
    if (!count.is_constant() || count.value() > most_listed)
      return handle_of(b, packed_chunks(b, x, axis, chunk, keeps_axis));
    for (int64_t i = 0; i < count.value(); ++i) sizes.push_back(min(chunk, length - i * chunk));
  }
  Values parts;
  Dim start = 0;
  for (const Dim size : sizes) {
    parts.push_back(remove_axes(b, b.slice(x, axis, start, size), keeps_axis ? Ints() : Ints{axis}));
    start += size;
  }
  b.assume_equal(start, length);
  return handle_of(b, sequence_of(parts, x.dtype()));
}

/// Each tensor is [outer, length, inner], with a length of its own.
Value concat_ragged(Builder& b, const Collection& sequence, Value lengths, Dim outer, Dim total, Dim inner) {
  const Value ends = b.make(Scan{0}, {lengths}), place = b.reshape(positions(b, total), {total, 1});
  const Value owner = b.reduce(ReduceKind::Sum, b.cast(b.apply(Fn::LessEqual, ends, place), DType::I64), {1});
  const Value length = b.gather(lengths, 0, {owner}), start = b.sub(b.gather(ends, 0, {owner}), length);
  const Value row = b.add(b.add(b.mul(start, b.dim_value(outer)), b.mul(b.iota({outer, 1, 1}, 0), length)),
                          b.sub(place, start));
  return b.gather(b.reshape(sequence.elements, {outer * total, inner}), 0, {row});
}

Results concat_from_sequence(Builder& b, const Call& call) {
  const Collection sequence = sequence_input(b, call);
  const bool stacks = call.flag("new_axis");
  if (sequence.form.is_empty) fail("the sequence is empty");
  if (!sequence.is_packed()) {
    Values parts = sequence.tensors;
    const int64_t axis = call.axis(parts[0].rank() + int{stacks}, std::nullopt);
    for (Value& part : parts) {
      if (stacks)
        part = b.reshape(part, joined(joined(sizes_of(part, 0, std::min<int64_t>(axis, part.rank())), {1}),
                                      sizes_of(part, axis, part.rank())));
    }
    return b.concat(parts, axis);
  }

  const Value first = tensor_at(b, call.known, sequence, b.integer(DType::I64, 0));
  const int64_t axis = call.axis(first.rank() + int{stacks}, std::nullopt), next = axis + int{!stacks};
  const Dims before = sizes_of(first, 0, axis), after = sizes_of(first, next, first.rank());
  const Dim count = sequence.length(), each = stacks ? 1 : first.dim(axis);
  if (stacks || (sequence.form.shape && (*sequence.form.shape)[axis] != varying)) {
    const Value all = b.reshape(sequence.elements, {count, product(before), each * product(after)});
    return b.reshape(b.transpose(all, {1, 0, 2}), joined(joined(before, {count * each}), after));
  }
  const Value lengths = b.gather(sequence.shapes, 1, {b.integer(DType::I64, axis)});
  const Dim total = call.known.read_sizes(b, b.reduce(ReduceKind::Sum, lengths, {0}))[0];
  return b.reshape(concat_ragged(b, sequence, lengths, product(before), total, product(after)),
                   joined(joined(before, {total}), after));
}

Results sequence_map(Builder& b, const Call& call) {
  const GraphProto& body = call.graph("body");
  const Collection first = sequence_input(b, call);
  const auto fill = [&](Builder& inner, Draft& into, Value number, Values mapped) {
    Values arguments;
    for (size_t i = 0; i < call.operands.size(); ++i) {
      const Value input = into.use(call.any_input(i));
      arguments.push_back(is_collection(input) ? tensor_at(inner, into.known, collection_of(input), number)
                                               : input);
    }
    const Values outputs = call.import_graph(body, into, arguments);
    for (size_t i = 0; i < mapped.size(); ++i) mapped[i] = appended(inner, into.known, mapped[i], outputs[i]);
    return Trip{mapped};
  };
  Values mapped;
  for (const ValueInfoProto& output : body.output_types)
    mapped.push_back(handle_of(b, sequence_of({}, element_type(output.element_type.value_or(1)))));
  for (const Value input : call.operands) {
    if (input && is_collection(input)) b.assume_equal(collection_of(input).length(), first.length());
  }
  if (first.is_packed() && !first.form.is_empty) return repeat(b, call.draft, first.length(), mapped, fill);
  for (int64_t i = 0; i < std::ssize(first.tensors); ++i)
    mapped = fill(b, call.draft, b.integer(DType::I64, i), mapped).carried;
  return mapped;
}

Results optional(Builder& b, const Call& call) {
  Collection held;
  if (call.has_input(0)) {
    held = collection_of(call.any_input(0));
  } else {
    held.form = declared_form(parse_type(call.attribute("type").type));
    held.form.is_empty = true;
  }
  held.form.is_optional = true;
  held.is_present = b.scalar(DType::Bool, call.has_input(0) ? 1 : 0);
  return handle_of(b, held);
}

Results optional_has_element(Builder& b, const Call& call) {
  if (!call.has_input(0)) return b.scalar(DType::Bool, 0);
  const Value is_present = collection_of(call.any_input(0)).is_present;
  return is_present ? is_present : b.scalar(DType::Bool, 1);
}

Results optional_get_element(Builder& b, const Call& call) {
  return unwrapped(b, call.known, call.any_input(0));
}

}  // namespace

Importers sequence_importers() {
  return {
      {"ConcatFromSequence", concat_from_sequence},
      {"Optional", optional},
      {"OptionalGetElement", optional_get_element},
      {"OptionalHasElement", optional_has_element},
      {"SequenceAt", sequence_at},
      {"SequenceConstruct", sequence_construct},
      {"SequenceEmpty", sequence_empty},
      {"SequenceErase", sequence_erase},
      {"SequenceInsert", sequence_insert},
      {"SequenceLength", sequence_length},
      {"SequenceMap", sequence_map},
      {"SplitToSequence", split_to_sequence},
  };
}

}  // namespace ferrule::onnx

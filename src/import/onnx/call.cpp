#include "import/onnx/call.hpp"

#include <algorithm>

#include "import/onnx/collections.hpp"
#include "import/onnx/operators/common.hpp"
#include "sym/undecided.hpp"

namespace ferrule::onnx {
namespace {

[[noreturn]] void fail_unknown(const Call& call, size_t i) {
  const Value value = call.input(i);
  const std::string name = quote(call.node.inputs[i]);
  if (call.known.tensor(value)) fail("input {} must be a short list of whole numbers", name);
  fixed_size(value.type().size(), "the length of input " + name);
  const std::optional<Dims> dims = call.known.dims(value);
  const auto is_computed = [&](Dim dim) { return call.known.symbols().is_computed(dim); };
  if (dims && std::ranges::none_of(*dims, is_computed))
    throw Undecided(format("input {} depends on an open dimension; give that one a size", name), *dims);
  throw Undecided(
      format("input {} must be known when the model is compiled, but is computed as it runs", name), {},
      call.draft.inputs_behind(value));
}

}  // namespace

Value Call::any_input(size_t i) const {
  if (!has_input(i)) fail("input {} is missing", i);
  return operands[i];
}

Value Call::input(size_t i, int min_rank, int max_rank) const {
  const Value value = any_input(i);
  if (is_collection(value))
    fail("input {} is a sequence or an optional, but must be a tensor", quote(node.inputs[i]));
  if (value.rank() < min_rank || value.rank() > max_rank) {
    const bool is_low = value.rank() < min_rank;
    const std::string_view bound = min_rank == max_rank ? "" : is_low ? "at least " : "at most ";
    fail("input {} is {} but must have {}{} axes", quote(node.inputs[i]), to_string(value.type()), bound,
         is_low ? min_rank : max_rank);
  }
  return value;
}

Value Call::scalar_input(Builder& b, size_t i) const {
  const Value value = input(i);
  if (known_ne(value.type().size(), 1)) {
    fail("input {} is {} but must have one element", quote(node.inputs[i]), to_string(value.type()));
  }
  return b.reshape(value, {});
}

const Values& Call::all_inputs() const {
  for (size_t i = 0; i < std::max<size_t>(operands.size(), 1); ++i) input(i);
  return operands;
}

Dims Call::known_dims(size_t i) const {
  if (auto dims = known.read(builder, input(i))) return *dims;
  fail_unknown(*this, i);
}

Dims Call::known_sizes(size_t i) const {
  if (auto dims = known.read(builder, input(i), {.min = 0})) return *dims;
  fail_unknown(*this, i);
}

Dim Call::known_dim(size_t i) const {
  const Dims dims = known_dims(i);
  if (dims.size() != 1)
    fail("input {} has {} elements but must have one", quote(node.inputs[i]), dims.size());
  return dims[0];
}

Ints Call::known_integers(size_t i) const {
  if (const auto tensor = known.tensor(input(i))) return tensor->to_integers();
  fail_unknown(*this, i);
}

std::vector<double> Call::known_reals(size_t i) const {
  if (const auto tensor = known.tensor(input(i))) return tensor->to_reals();
  fail_unknown(*this, i);
}

const AttributeProto& Call::attribute(std::string_view name) const {
  if (!has(name)) fail("attribute {} is missing", quote(name));
  return *attributes.at(name);
}

// Writers that follow proto3 leave out a number that is 0.
int64_t Call::integer(std::string_view name, std::optional<int64_t> absent) const {
  if (absent && !has(name)) return *absent;
  const AttributeProto& found = attribute(name);
  if (found.integers.size() > 1 || !found.reals.empty() || !found.text.empty()) {
    fail("attribute {} must be one integer", quote(name));
  }
  return found.integers.empty() ? 0 : found.integers[0];
}

double Call::real(std::string_view name, double absent) const {
  if (!has(name)) return absent;
  const AttributeProto& found = attribute(name);
  if (found.reals.size() > 1 || !found.integers.empty() || !found.text.empty()) {
    fail("attribute {} must be one float", quote(name));
  }
  return found.reals.empty() ? 0 : found.reals[0];
}

Ints Call::integers(std::string_view name, const Ints& absent) const {
  return has(name) ? attribute(name).integers : absent;
}

std::string_view Call::choice(std::string_view name, std::initializer_list<std::string_view> options) const {
  const std::string_view text = has(name) ? attribute(name).text : "";
  if (text.empty()) return *options.begin();
  if (std::ranges::find(options, text) == options.end()) {
    fail("attribute {} is {} but must be one of {}", quote(name), quote(text), join(options));
  }
  return text;
}

const GraphProto& Call::graph(std::string_view name) const {
  if (!attribute(name).graph) fail("attribute {} must be a graph", quote(name));
  return *attribute(name).graph;
}

int64_t Call::axis(int rank, std::optional<int64_t> absent) const {
  return checked_axis(integer("axis", absent), rank);
}

Dims Call::list(std::string_view name, size_t i) const {
  if (!has_input(i)) return to_dims(integers(name, {}));
  // A constant may be longer than the lists that are tracked.
  return known.tensor(input(i)) ? to_dims(known_integers(i)) : known_dims(i);
}

Ints Call::integer_list(std::string_view name, size_t i) const {
  return has_input(i) ? known_integers(i) : integers(name, {});
}

}  // namespace ferrule::onnx

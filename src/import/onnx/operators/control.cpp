// Operators that choose, repeat or pass on values.
#include "import/onnx/collections.hpp"
#include "import/onnx/control_flow.hpp"
#include "import/onnx/operators/common.hpp"
#include "import/onnx/operators/ordinary_sizes.hpp"

namespace ferrule::onnx {
namespace {

Results identity(Builder&, const Call& call) { return call.any_input(0); }

/// Exporters test for special cases: a size of 1, or two sizes that differ. So a condition usually is what it
/// is when all open sizes are equal and ordinary.
bool is_usual(Dim condition) { return at_ordinary_sizes(condition) != 0; }

/// A real branch needs two sides that import, and results of equal ranks. Failing that, one side is assumed.
Results choose_branch(Builder& b, const Call& call) {
  const Dim condition = call.known_dim(0);
  const auto side = [&](bool holds, Draft& into) {
    return call.import_graph(call.graph(holds ? "then_branch" : "else_branch"), into, {});
  };
  if (condition.is_constant()) return side(condition != 0, call.draft);

  std::string obstacle = "its branches differ in rank";
  const auto attempt = [&](bool holds) -> std::optional<Branch> {
    try {
      return Branch(call.draft, [&](Draft& into) { return side(holds, into); });
    } catch (const InputError& error) {
      obstacle = format("the other cannot run ({})", error.what());
      return std::nullopt;
    }
  };
  std::optional<Branch> if_true = attempt(true), if_false = attempt(false);
  if (if_true && if_false && can_join(*if_true, *if_false))
    return join_branches(b, call.draft, condition, *if_true, *if_false);

  const bool holds = if_true.has_value() == if_false.has_value() ? is_usual(condition) : if_true.has_value();
  b.graph().assume(holds ? condition - 1 : -condition,
                   format("node {} (If) was compiled for its {} branch, since {}", quote(b.node_name()),
                          holds ? "then" : "else", obstacle));
  return side(holds, call.draft);
}

Value as_condition(Builder& b, Value value) {
  if (is_collection(value) || value.dtype() != DType::Bool) fail("the condition must be one bool");
  return b.reshape(value, {});
}

Results loop(Builder& b, const Call& call) {
  const GraphProto& body = call.graph("body");
  Values initial;
  for (size_t i = 2; i < call.operands.size(); ++i) initial.push_back(call.any_input(i));
  if (body.outputs.size() <= initial.size())
    fail("the body must give a condition and {} values", initial.size());
  const auto trips = call.has_input(0) ? std::optional(max(call.known_dim(0), 0)) : std::nullopt;
  // With a count and no condition, the standard has the body's condition ignored.
  const bool obeys_body = call.has_input(1) || !trips;

  const auto fill = [&](Builder& inner, Draft& into, Value number, const Values& carried) {
    Values arguments = {number, inner.scalar(DType::Bool, 1)};
    arguments.insert(arguments.end(), carried.begin(), carried.end());
    const Values outputs = call.import_graph(body, into, arguments);
    const auto stacked = outputs.begin() + 1 + std::ssize(carried);
    return Trip{{outputs.begin() + 1, stacked},
                {stacked, outputs.end()},
                obeys_body ? as_condition(inner, outputs[0]) : Value()};
  };
  return repeat(b, call.draft, trips, initial, fill,
                call.has_input(1) ? as_condition(b, call.input(1)) : Value());
}

/// A Scan's list attribute, with one element for each of `count` values.
Ints scan_list(const Call& call, std::string_view name, size_t count) {
  Ints list = call.integers(name, Ints(count));
  expect_count(name, list.size(), count);
  return list;
}

/// Runs the body over the first `length` slices of each input. `values` are the states and then the inputs.
Values scan_once(Builder& b, Draft& draft, const Call& call, const Values& values, const Ints& axes,
                 const Ints& is_backward, Dim length) {
  const GraphProto& body = call.graph("body");
  const auto inputs = values.end() - std::ssize(axes);
  const auto fill = [&](Builder& inner, Draft& into, Value number, Values arguments) {
    const auto states = std::ssize(arguments);
    for (int i = 0; i < std::ssize(axes); ++i) {
      const Value position = is_backward[i] != 0 ? inner.sub(inner.dim_value(length - 1), number) : number;
      arguments.push_back(inner.gather(into.use(inputs[i]), axes[i], {position}));
    }
    const Values outputs = call.import_graph(body, into, arguments);
    if (std::ssize(outputs) < states) fail("the body must give {} states", states);
    return Trip{{outputs.begin(), outputs.begin() + states}, {outputs.begin() + states, outputs.end()}};
  };
  return repeat(b, draft, length, {values.begin(), inputs}, fill);
}

size_t scan_input_count(const Call& call, size_t operands) {
  const auto count = static_cast<size_t>(expect_positive("num_scan_inputs", call.integer("num_scan_inputs")));
  if (count > operands) fail("num_scan_inputs is {} but there are {} inputs", count, operands);
  return count;
}

/// Opset 8 scans each member of a batch, perhaps only up to a length of its own.
Results batched_scan(Builder& b, const Call& call) {
  Values values;
  for (size_t i = 1; i < call.operands.size(); ++i) values.push_back(call.input(i, 1));
  const size_t count = scan_input_count(call, values.size()), states = values.size() - count;
  const Value last = call.input(values.size(), 2);
  const auto fill = [&](Builder& inner, Draft& into, Value member, const Values&) {
    const auto own = [&](Value batch) { return inner.gather(into.use(batch), 0, {member}); };
    Values arguments;
    for (const Value value : values) arguments.push_back(own(value));
    const Dim length =
        call.has_input(0) ? into.known.read_sizes(inner, own(call.input(0, 1, 1)))[0] : last.dim(1);
    Values results =
        scan_once(inner, into, call, arguments, Ints(count), scan_list(call, "directions", count), length);
    for (Value& stack : std::span(results).subspan(states))
      stack = pad_axis(inner, stack, 0, 0, last.dim(1) - length, 0);
    return Trip{{}, results};
  };
  return repeat(b, call.draft, last.dim(0), {}, fill);
}

Results scan(Builder& b, const Call& call) {
  if (call.opset < 9) return batched_scan(b, call);
  const Values& values = call.all_inputs();
  const size_t count = scan_input_count(call, values.size()), states = values.size() - count;
  Ints axes = scan_list(call, "scan_input_axes", count);
  for (size_t i = 0; i < count; ++i) {
    axes[i] = checked_axis(axes[i], values[states + i].rank());
    b.assume_equal(values[states + i].dim(axes[i]), values[states].dim(axes[0]));
  }
  const Dim length = values[states].dim(axes[0]);
  Values results =
      scan_once(b, call.draft, call, values, axes, scan_list(call, "scan_input_directions", count), length);

  const Ints output_axes = scan_list(call, "scan_output_axes", results.size() - states);
  const Ints is_backward = scan_list(call, "scan_output_directions", results.size() - states);
  for (size_t i = 0; i < output_axes.size(); ++i) {
    Value& stack = results[states + i];
    if (is_backward[i] != 0) stack = b.slice(stack, 0, length - 1, length, -1);
    Ints perm = axis_range(1, stack.rank());
    perm.insert(perm.begin() + checked_axis(output_axes[i], stack.rank()), 0);
    stack = b.transpose(stack, perm);
  }
  return results;
}

}  // namespace

Importers control_importers() {
  return {
      {"Identity", identity},
      {"If", choose_branch},
      {"Loop", loop},
      {"Scan", scan},
  };
}

}  // namespace ferrule::onnx

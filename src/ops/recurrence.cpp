#include "ops/recurrence.hpp"

#include <array>

#include "ops/control.hpp"

namespace ferrule {
namespace {

/// The states of one time, from its projected inputs and from what the weights make of the last output.
Value next_states(Builder& b, Cell cell, Value given, Value recurred, Value states, Dim hidden) {
  const auto part = [&](Value all, int64_t i) { return b.slice(all, 1, i * hidden, hidden); };
  const auto gate = [&](Fn fn, int64_t i) { return b.apply(fn, b.add(part(given, i), part(recurred, i))); };
  if (cell == Cell::Rnn) return gate(Fn::Tanh, 0);
  if (cell == Cell::Gru) {
    const Value update = gate(Fn::Sigmoid, 0);
    const Value candidate =
        b.apply(Fn::Tanh, b.add(part(given, 2), b.mul(gate(Fn::Sigmoid, 1), part(recurred, 2))));
    return b.add(b.mul(b.sub(1.0, update), candidate), b.mul(update, states));
  }
  const Value memory =
      b.add(b.mul(gate(Fn::Sigmoid, 2), part(states, 1)), b.mul(gate(Fn::Sigmoid, 0), gate(Fn::Tanh, 3)));
  return b.concat({b.mul(gate(Fn::Sigmoid, 1), b.apply(Fn::Tanh, memory)), memory}, 1);
}

}  // namespace

std::span<const std::string_view> cell_names() {
  static constexpr auto names = std::to_array<std::string_view>({"rnn", "gru", "lstm"});
  return names;
}

Type infer(const Recurrence& op, const Types& inputs) {
  const Type& given = inputs[0];
  if (!is_float(given.dtype) || is_storage_type(given.dtype) || given.rank() != 3 || inputs[1].rank() != 2)
    fail("a recurrence takes floats of ranks 3 and 2, not {} and {}", to_string(given), to_string(inputs[1]));
  const Dim time = given.shape[0], batch = given.shape[1], hidden = inputs[1].shape[1],
            width = op.gates() * hidden;
  const std::array<Dims, 4> shapes = {
      {{time, batch, width}, {width, hidden}, {batch, op.states() * hidden}, {width}}};
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Type wanted = {given.dtype, shapes.at(i)};
    if (inputs[i] != wanted)
      fail("operand {} is {} but must be {}", i, to_string(inputs[i]), to_string(wanted));
  }
  return {given.dtype, {time, batch, op.states() * hidden}};
}

Value decompose(const Recurrence& op, Builder& b, const Values& inputs) {
  const DType dtype = inputs[0].dtype(), wide = widened(dtype);
  Graph body;
  Builder inner(body, b.node_name());
  Values operands;
  const auto pass_in = [&](Value value) {
    operands.push_back(value);
    return body.add_input(format("in{}", operands.size()), value.type());
  };
  // A constant stays one, so that its product can have it packed.
  const auto use = [&](Value value) {
    return value.producer<Constant>() ? inner.make(value.node().op()) : pass_in(value);
  };
  const Value time = pass_in(b.integer(DType::I64, 0));
  const Value states = pass_in(b.cast(inputs[2], wide));
  const Dim hidden = inputs[1].dim(1);

  const Value given = inner.cast(inner.gather(use(inputs[0]), 0, {time}), wide);
  const Value output = inner.cast(inner.slice(states, 1, 0, hidden), dtype);
  const Value product = inner.cast(inner.matmul(output, inner.transpose(use(inputs[1]), {1, 0})), wide);
  const Value next = next_states(inner, op.cell, given, inner.add(product, inner.cast(use(inputs[3]), wide)),
                                 states, hidden);
  body.add_output("time", inner.add(time, inner.integer(DType::I64, 1)));
  body.add_output("states", next);
  body.add_output("stacked", inner.cast(next, dtype));

  const Dim trips = inputs[0].dim(0);
  const Types results = {time.type(), next.type(), {dtype, {trips, next.dim(0), next.dim(1)}}};
  const Loop loop = {.trips = trips,
                     .body = std::make_shared<const Graph>(std::move(body)),
                     .carried = 2,
                     .results = results};
  return b.graph().add(loop, operands, b.node_name()).output(2);
}

}  // namespace ferrule

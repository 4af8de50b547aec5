// RNN, GRU and LSTM. One product projects the inputs of all times and directions; a Recurrence for each
// direction does the rest, or for an unusual cell a loop. States and gates are kept in float or better.
#include <algorithm>
#include <cctype>

#include "import/onnx/control_flow.hpp"
#include "import/onnx/operators/common.hpp"
#include "ops/recurrence.hpp"

namespace ferrule::onnx {
namespace {

struct Activation {
  std::string_view name;
  Value (*formula)(Builder& b, Value x, double alpha, double beta);
  /// The defaults, for those that take one from the node's lists.
  std::optional<double> alpha = std::nullopt, beta = std::nullopt;

  Value operator()(Builder& b, Value x) const { return formula(b, x, alpha.value_or(0), beta.value_or(0)); }
};

template <Fn Function>
Value plain(Builder& b, Value x, double /*alpha*/, double /*beta*/) {
  return b.apply(Function, x);
}

Value affine(Builder& b, Value x, double alpha, double beta) { return b.add(b.mul(x, alpha), beta); }

Value below_zero(Builder& b, Value x, Value replacement) {
  return b.where(b.apply(Fn::Less, x, 0.0), replacement, x);
}

constexpr Activation all_activations[] = {
    {"relu", plain<Fn::Relu>},
    {"tanh", plain<Fn::Tanh>},
    {"sigmoid", plain<Fn::Sigmoid>},
    {"affine", affine, 1, 0},
    {"leakyrelu", [](Builder& b, Value x, double alpha, double) { return below_zero(b, x, b.mul(x, alpha)); },
     0.01F},
    {"thresholdedrelu",
     [](Builder& b, Value x, double alpha, double) {
       return b.where(b.apply(Fn::Less, x, alpha), b.scalar(x.dtype(), 0), x);
     },
     1},
    {"scaledtanh",
     [](Builder& b, Value x, double alpha, double beta) {
       return b.mul(b.apply(Fn::Tanh, b.mul(x, beta)), alpha);
     },
     1, 1},
    {"hardsigmoid",
     [](Builder& b, Value x, double alpha, double beta) {
       return clamp(b, affine(b, x, alpha, beta), 0.0, 1.0);
     },
     0.2F, 0.5},
    {"elu",
     [](Builder& b, Value x, double alpha, double) {
       return below_zero(b, x, b.mul(b.apply(Fn::Expm1, x), alpha));
     },
     1},
    {"softsign",
     [](Builder& b, Value x, double, double) { return b.div(x, b.add(b.apply(Fn::Abs, x), 1.0)); }},
    {"softplus",
     [](Builder& b, Value x, double, double) {
       const Value tail = b.apply(Fn::Exp, b.apply(Fn::Neg, b.apply(Fn::Abs, x)));
       return b.add(b.apply(Fn::Relu, x), b.apply(Fn::Log1p, tail));
     }},
};

/// Those of all directions.
std::vector<Activation> activations_of(const Call& call, const Names& defaults, int64_t directions) {
  Names names = call.has("activations") ? call.attribute("activations").texts : defaults;
  if (!call.has("activations") && directions == 2)
    names.insert(names.end(), defaults.begin(), defaults.end());
  // The standard's own default for RNN names two, whatever the direction.
  if (names.size() != 2 * defaults.size())
    expect_count("activations", names.size(), directions * defaults.size());
  size_t next_alpha = 0, next_beta = 0;
  const auto take = [&](std::optional<double>& value, std::string_view list, size_t& next) {
    if (value && call.has(list) && next < call.attribute(list).reals.size())
      value = call.attribute(list).reals[next++];
  };
  std::vector<Activation> activations;
  for (const std::string_view name : names) {
    const auto* found = std::ranges::find_if(all_activations, [&](const Activation& known) {
      return std::ranges::equal(known.name, name, {}, {}, [](unsigned char c) { return std::tolower(c); });
    });
    if (found == std::end(all_activations)) fail("there is no activation {}", quote(name));
    Activation& activation = activations.emplace_back(*found);
    take(activation.alpha, "activation_alpha", next_alpha);
    take(activation.beta, "activation_beta", next_beta);
  }
  return activations;
}

/// One direction at one time, within the loop's body.
struct Moment {
  Builder& b;
  Draft& body;
  const Call& call;
  int64_t direction;
  Dim hidden;
  std::span<const Activation> activations;
  /// [batch, gates * hidden], with the biases.
  Value projected;

  /// This direction's part of an input.
  Value own(size_t input) const {
    return remove_axes(b, b.slice(body.use(call.input(input)), 0, direction, 1), {0});
  }
  Value gate(Value all, int64_t first, int64_t count = 1) const {
    return b.slice(all, all.rank() - 1, first * hidden, count * hidden);
  }
  /// The state times the recurrent weights of some gates.
  Value recur(Value state, int64_t first, int64_t count) const {
    const Value weights = b.transpose(b.slice(own(2), 0, first * hidden, count * hidden), {1, 0});
    return widen(b, b.matmul(b.cast(state, weights.dtype()), weights));
  }
  Value activate(size_t which, Value x) const {
    const double clip = call.real("clip", 0);
    return activations[which](b, call.has("clip") ? clamp(b, x, -clip, clip) : x);
  }
};

struct Kind {
  Cell cell;
  int64_t gates, states;
  Names activations;
  /// The next states, of which the first is the output.
  Values (*step)(const Moment& cell, const Values& states);
};

Values rnn_step(const Moment& cell, const Values& states) {
  return {cell.activate(0, cell.b.add(cell.recur(states[0], 0, 1), cell.projected))};
}

/// The gates are update, reset and candidate.
Values gru_step(const Moment& cell, const Values& states) {
  Builder& b = cell.b;
  const Value state = states[0];
  const bool resets_late = cell.call.flag("linear_before_reset");
  const Value recurred = cell.recur(state, 0, resets_late ? 3 : 2);
  const auto gate = [&](int i) {
    return cell.activate(0, b.add(cell.gate(recurred, i), cell.gate(cell.projected, i)));
  };
  Value memory = resets_late ? cell.gate(recurred, 2) : cell.recur(b.mul(gate(1), state), 2, 1);
  if (resets_late)
    memory =
        b.mul(gate(1), cell.call.has_input(3) ? b.add(memory, widen(b, cell.gate(cell.own(3), 5))) : memory);
  const Value candidate = cell.activate(1, b.add(memory, cell.gate(cell.projected, 2)));
  return {b.add(b.mul(b.sub(1.0, gate(0)), candidate), b.mul(gate(0), state))};
}

/// The gates are input, output, forget and candidate.
Values lstm_step(const Moment& cell, const Values& states) {
  Builder& b = cell.b;
  const Value sums = b.add(cell.recur(states[0], 0, 4), cell.projected);
  const auto gate = [&](int i, Value memory) {
    if (!cell.call.has_input(7)) return cell.activate(0, cell.gate(sums, i));
    return cell.activate(0, b.add(cell.gate(sums, i), b.mul(memory, widen(b, cell.gate(cell.own(7), i)))));
  };
  const Value input = gate(0, states[1]);
  const Value forget = cell.call.flag("input_forget") ? b.sub(1.0, input) : gate(2, states[1]);
  const Value memory = b.add(b.mul(forget, states[1]), b.mul(input, cell.activate(1, cell.gate(sums, 3))));
  return {b.mul(gate(1, memory), cell.activations[2](b, memory)), memory};
}

void expect_shape(Builder& b, const Call& call, size_t i, const Dims& shape) {
  if (!call.has_input(i)) return;
  const Value x = call.input(i);
  if (!std::ranges::equal(x.shape(), shape, std::not_fn(known_ne)))
    fail("input {} is {} but must be {}", quote(call.node.inputs[i]), to_string(x.shape()), to_string(shape));
  for (int axis = 0; axis < x.rank(); ++axis) b.assume_equal(x.dim(axis), shape[axis]);
}

/// [time, batch, directions, gates * hidden].
Value project(Builder& b, const Call& call, Value x, Dim hidden) {
  const Value weights = call.input(1);
  const Dim directions = weights.dim(0), width = weights.dim(1);
  Value sums = widen(b, b.matmul(x, b.transpose(b.reshape(weights, {directions * width, x.dim(2)}), {1, 0})));
  if (call.has_input(3)) {
    const Value biases = widen(b, call.input(3));
    // The reset gate scales the last recurrent bias, so that one stays in the loop.
    const Dim kept = call.flag("linear_before_reset") ? hidden : 0;
    const Value recurrent = pad_axis(b, b.slice(biases, 1, width, width - kept), 1, 0, kept, 0);
    sums = b.add(sums, b.reshape(b.add(b.slice(biases, 1, 0, width), recurrent), {directions * width}));
  }
  return b.reshape(sums, {x.dim(0), x.dim(1), directions, width});
}

/// Whether a Recurrence has this cell.
bool is_usual(const Call& call, const Kind& kind, std::span<const Activation> activations) {
  const auto is_same = [](const Activation& own, std::string_view usual) { return own.name == usual; };
  return std::ranges::equal(activations.first(kind.activations.size()), kind.activations, is_same) &&
         !call.has("clip") && !call.flag("input_forget") && !call.has_input(4) && !call.has_input(7) &&
         (kind.cell != Cell::Gru || call.flag("linear_before_reset"));
}

/// The last states, and then the outputs in the order in which they were made.
Values run_usual(Builder& b, const Call& call, Cell cell, int64_t direction, Value given,
                 const Values& initial) {
  const Dim length = given.dim(0), batch = given.dim(1), width = given.dim(2), hidden = initial[0].dim(1);
  const auto own = [&](size_t input) {
    return widen(b, remove_axes(b, b.slice(call.input(input), 0, direction, 1), {0}));
  };
  const Value bias = cell == Cell::Gru && call.has_input(3)
                         ? pad_axis(b, b.slice(own(3), 0, 5 * hidden, hidden), 0, 2 * hidden, 0, 0)
                         : b.full({given.dtype(), {width}}, 0);
  const Value first = b.concat(initial, 1);
  const Value all = b.make(Recurrence{cell}, {given, b.reshape(own(2), {width, hidden}), first, bias});
  // There may be no time at all.
  const Value last = b.slice(b.concat({b.reshape(first, {1, batch, first.dim(1)}), all}, 0), 0, length, 1);
  Values results;
  for (int64_t i = 0; i < std::ssize(initial); ++i) results.push_back(b.slice(last, 2, i * hidden, hidden));
  results.push_back(b.cast(b.slice(all, 2, 0, hidden), call.input(0).dtype()));
  return results;
}

Results recurrent(Builder& b, const Call& call, const Kind& kind) {
  const std::string_view way = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  const bool is_batch_first = call.flag("layout");
  const Ints swap = is_batch_first ? Ints{1, 0, 2} : Ints{0, 1, 2};
  const Value x = b.transpose(call.input(0, 3, 3), swap);
  const Dim length = x.dim(0), batch = x.dim(1), hidden = call.input(2, 3, 3).dim(2),
            width = kind.gates * hidden;
  if (call.has("hidden_size")) b.assume_equal(hidden, call.integer("hidden_size"));
  const Dims state_shape = permuted(Dims{directions, batch, hidden}, swap);
  const Dims shapes[] = {{directions, width, x.dim(2)},
                         {directions, width, hidden},
                         {directions, 2 * width},
                         {batch},
                         state_shape,
                         state_shape,
                         {directions, 3 * hidden}};
  for (size_t i = 0; i < std::size(shapes); ++i) expect_shape(b, call, i + 1, shapes[i]);
  const std::vector<Activation> activations = activations_of(call, kind.activations, directions);
  const Value projected = project(b, call, x, hidden);
  const Value lengths =
      call.has_input(4) ? b.reshape(b.cast(call.input(4), DType::I64), {batch, 1}) : Value();

  // The outputs at all times, and then each last state: a part for each direction.
  std::vector<Values> parts(1 + kind.states);
  for (int64_t direction = 0; direction < directions; ++direction) {
    const bool is_backward = way == "reverse" || direction == 1;
    Values initial(kind.states, b.full({projected.dtype(), {batch, hidden}}, 0));
    for (int64_t i = 0; i < kind.states; ++i) {
      if (!call.has_input(5 + i)) continue;
      initial[i] = widen(
          b, b.reshape(b.slice(b.transpose(call.input(5 + i), swap), 0, direction, 1), {batch, hidden}));
    }
    const auto own_activations = std::span(activations).subspan(direction * kind.activations.size());
    const auto in_own_order = [&](Value all) {
      return is_backward ? b.slice(all, 0, length - 1, length, -1) : all;
    };
    // A sequence shorter than the rest keeps its state, and gives zeros, at the times that it lacks.
    const auto fill = [&](Builder& inner, Draft& body, Value number, const Values& states) {
      const Value time = is_backward ? inner.sub(inner.dim_value(length - 1), number) : number;
      const Value now = inner.slice(inner.gather(body.use(projected), 0, {time}), 1, direction, 1);
      Trip trip = {kind.step(
          {inner, body, call, direction, hidden, own_activations, inner.reshape(now, {batch, width})},
          states)};
      Value output = trip.carried[0];
      if (lengths) {
        const Value is_due = inner.apply(Fn::Less, time, body.use(lengths));
        output = inner.where(is_due, output, inner.scalar(output.dtype(), 0));
        for (size_t i = 0; i < states.size(); ++i)
          trip.carried[i] = inner.where(is_due, trip.carried[i], states[i]);
      }
      if (call.wants_output(0)) trip.stacked = {inner.cast(output, x.dtype())};
      return trip;
    };
    const Values results =
        is_usual(call, kind, own_activations)
            ? run_usual(b, call, kind.cell, direction,
                        in_own_order(b.reshape(b.slice(projected, 2, direction, 1), {length, batch, width})),
                        initial)
            : repeat(b, call.draft, length, initial, fill);
    for (int64_t i = 0; i < kind.states; ++i)
      parts[1 + i].push_back(b.reshape(b.cast(results[i], x.dtype()), {1, batch, hidden}));
    if (!call.wants_output(0)) continue;
    parts[0].push_back(b.reshape(in_own_order(results.back()), {length, 1, batch, hidden}));
  }

  Values results = {Value()};
  if (call.wants_output(0))
    results[0] = b.transpose(b.concat(parts[0], 1), is_batch_first ? Ints{2, 0, 1, 3} : Ints{0, 1, 2, 3});
  for (const Values& states : std::span(parts).subspan(1))
    results.push_back(b.transpose(b.concat(states, 0), swap));
  return results;
}

Results rnn(Builder& b, const Call& call) {
  return recurrent(b, call, {Cell::Rnn, 1, 1, {"tanh"}, rnn_step});
}
Results gru(Builder& b, const Call& call) {
  return recurrent(b, call, {Cell::Gru, 3, 1, {"sigmoid", "tanh"}, gru_step});
}
Results lstm(Builder& b, const Call& call) {
  return recurrent(b, call, {Cell::Lstm, 4, 2, {"sigmoid", "tanh", "tanh"}, lstm_step});
}

}  // namespace

Importers recurrent_importers() { return {{"GRU", gru}, {"LSTM", lstm}, {"RNN", rnn}}; }

}  // namespace ferrule::onnx

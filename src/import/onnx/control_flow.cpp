#include "import/onnx/control_flow.hpp"

#include <algorithm>

#include "import/onnx/collections.hpp"
#include "import/onnx/operators/common.hpp"
#include "ops/control.hpp"

namespace ferrule::onnx {
namespace {

template <class T>
void append(std::vector<T>& list, const std::vector<T>& more) {
  list.insert(list.end(), more.begin(), more.end());
}

/// A body's own symbols mean nothing outside it.
Form seen_from_outside(Value value, const Symbols& symbols, int earlier_symbols) {
  Form form = form_of(value);
  if (!form.shape) return form;
  const auto is_inner = [&](Dim size) { return symbols.is_computed(size, earlier_symbols); };
  std::ranges::replace_if(*form.shape, is_inner, varying);
  return form;
}

/// Appends the types of the form's parts, with a new symbol for each size that varies.
void add_results(const Form& form, Symbols& symbols, Types& results, Dims& defines) {
  for (Type type : part_types(form)) {
    for (Dim& size : type.shape) {
      if (size == varying) size = defines.emplace_back(symbols.fresh());
    }
    results.push_back(type);
  }
}

Values assembled(Builder& b, const std::vector<Form>& forms, std::span<const Value>& parts) {
  Values values;
  for (const Form& form : forms) values.push_back(from_parts(b, form, parts));
  return values;
}

/// One try at a loop's body, for carried values of given forms. Its first two carried values are the
/// condition and the trip's number, which cost nothing where they are passed on unchanged.
class LoopBody {
 public:
  LoopBody(Builder& outer, Draft& outer_draft, const std::vector<Form>& forms, const TripBuilder& fill)
      : draft_(&outer_draft),
        b_(draft_.graph, outer.node_name()),
        symbols_(draft_.known.symbols()),
        earlier_symbols_(symbols_.count()),
        forms_(forms) {
    op_.results = {{DType::Bool, {}}, {DType::I64, {}}};
    for (const Form& form : forms) add_results(form, symbols_, op_.results, op_.defines);
    op_.carried = std::ssize(op_.results);
    for (const Type& type : op_.results)
      inputs_.push_back(draft_.graph.add_input(format("in{}", inputs_.size()), type));
    std::span<const Value> parts = std::span(inputs_).subspan(2);
    trip_ = fill(b_, draft_, inputs_[1], assembled(b_, forms, parts));
    FERRULE_ASSERT(trip_.carried.size() == forms.size());
    op_.conditional = trip_.goes_on && draft_.known.dims(trip_.goes_on) != Dims{1};
  }

  bool is_conditional() const { return op_.conditional; }
  bool gives_optional(size_t i) const { return form_of(trip_.carried[i]).is_optional; }

  bool changes_rank() const {
    for (size_t i = 0; i < forms_.size(); ++i) {
      const Value next = trip_.carried[i];
      if (forms_[i].is_tensor() && !is_collection(next) && next.shape().size() != forms_[i].shape->size())
        return true;
    }
    return false;
  }

  /// Whether it assumes something of a varying size that may not hold of an initial size of 1, as
  /// broadcasting does.
  bool excludes(const Values& initial) const {
    std::span<const Value> parts = std::span(inputs_).subspan(2);
    std::vector<Guard> guards = draft_.graph.guards();
    for (size_t i = 0; i < forms_.size(); parts = parts.subspan(part_types(forms_[i++]).size())) {
      for (int axis = 0; forms_[i].is_tensor() && axis < parts[0].rank(); ++axis) {
        if ((*forms_[i].shape)[axis] != varying || initial[i].dim(axis) != 1) continue;
        for (Guard& guard : guards) guard.margin = substitute(guard.margin, parts[0].dim(axis), 1);
      }
    }
    return !std::ranges::equal(guards, draft_.graph.guards(), [](const Guard& first, const Guard& general) {
      return first.margin == general.margin || known_le(0, first.margin);
    });
  }

  /// The forms that cover both what it takes and what it gives.
  std::vector<Form> wider_forms() const {
    std::vector<Form> forms = forms_;
    for (size_t i = 0; i < forms.size(); ++i)
      forms[i] = either(forms[i], seen_from_outside(trip_.carried[i], symbols_, earlier_symbols_));
    return forms;
  }

  /// Adds the node, and returns its results but for the condition and the number.
  Values finish(Builder& outer, Dim trips, Value starts, const Values& initial) {
    const Value number = inputs_[1];
    const bool counts =
        !number.users().empty() || trip_.goes_on == number ||
        std::ranges::count(trip_.carried, number) + std::ranges::count(trip_.stacked, number) > 0;
    Values outputs = {op_.conditional ? b_.reshape(trip_.goes_on, {}) : inputs_[0],
                      counts ? b_.add(number, 1.0) : number};
    Values operands = {starts, outer.integer(DType::I64, 0)};
    for (size_t i = 0; i < forms_.size(); ++i) {
      append(outputs, parts_of(b_, trip_.carried[i], forms_[i]));
      append(operands, parts_of(outer, initial[i], forms_[i]));
    }
    const Dim length =
        op_.conditional && !trip_.stacked.empty() ? op_.defines.emplace_back(symbols_.fresh()) : trips;
    for (const Value row : trip_.stacked) {
      if (is_collection(row)) fail("a scan output must be a tensor");
      add_results(seen_from_outside(row, symbols_, earlier_symbols_), symbols_, op_.results, op_.defines);
      op_.results.back().shape.insert(op_.results.back().shape.begin(), length);
      outputs.push_back(row);
    }
    append(operands, draft_.captures());
    op_.trips = trips;
    op_.body = draft_.finish(outputs);
    const Values results = outer.graph().add(op_, operands, outer.node_name()).outputs();
    return {results.begin() + 2, results.end()};
  }

 private:
  Draft draft_;
  Builder b_;
  Symbols& symbols_;
  int earlier_symbols_;
  std::vector<Form> forms_;
  Loop op_;
  Values inputs_;
  Trip trip_;
};

struct Repetition {
  std::optional<Dim> trips;
  Values initial;
  TripBuilder fill;
  Value starts;
};

/// Nothing if the first trip is unlike the others and may be taken apart.
std::optional<Values> as_one_loop(Builder& b, Draft& draft, const Repetition& loop, bool may_peel) {
  std::vector<Form> forms;
  for (const Value value : loop.initial) forms.push_back(form_of(value));
  auto body = std::make_unique<LoopBody>(b, draft, forms, loop.fill);
  if (may_peel && body->changes_rank()) return std::nullopt;
  // Forms only ever widen, and each has few steps to take.
  for (std::vector<Form> wider; (wider = body->wider_forms()) != forms;) {
    forms = wider;
    body = std::make_unique<LoopBody>(b, draft, forms, loop.fill);
  }
  if (may_peel && body->excludes(loop.initial)) return std::nullopt;

  if (!loop.trips && !body->is_conditional())
    fail("the loop has no trip count, and its condition never ends it");
  Dim limit = loop.trips.value_or(INT64_MAX);
  if (loop.starts && !body->is_conditional()) limit *= draft.known.read(b, loop.starts).value()[0];
  std::vector<bool> sheds_optional(forms.size());
  for (size_t i = 0; i < forms.size(); ++i) sheds_optional[i] = !body->gives_optional(i);

  const Values results =
      body->finish(b, limit, loop.starts ? loop.starts : b.scalar(DType::Bool, 1), loop.initial);
  std::span<const Value> parts = results;
  Values values = assembled(b, forms, parts);
  // The body's outputs say what the results are.
  for (size_t i = 0; i < values.size(); ++i) {
    if (sheds_optional[i]) values[i] = unwrapped(b, draft.known, values[i]);
  }
  values.insert(values.end(), parts.begin(), parts.end());
  return values;
}

/// The first trip on its own, and then a loop for the rest. There must be a first trip.
Values peeled(Builder& b, Draft& draft, const Repetition& loop) {
  Values initial;
  for (const Value value : loop.initial) initial.push_back(draft.use(value));
  const Trip first = loop.fill(b, draft, b.integer(DType::I64, 0), initial);
  const auto fill = [&](Builder& inner, Draft& body, Value number, const Values& carried) {
    return loop.fill(inner, body, inner.add(number, 1.0), carried);
  };
  const auto trips = loop.trips ? std::optional(max(*loop.trips - 1, 0)) : std::nullopt;
  Values results = as_one_loop(b, draft, {trips, first.carried, fill, first.goes_on}, false).value();
  for (size_t i = 0; i < first.stacked.size(); ++i) {
    Value& rest = results[initial.size() + i];
    const Dims& row = first.stacked[i].shape();
    rest = b.concat(
        {b.reshape(first.stacked[i], joined({1}, row)), b.reshape(rest, joined({rest.dim(0)}, row))}, 0);
  }
  return results;
}

/// The results when there is no trip, with stacks like those of `runs`.
Values unrun(Builder& b, Draft& draft, const Values& initial, const Branch& runs) {
  Values results;
  for (const Value value : initial) results.push_back(draft.use(value));
  for (const Value stack : std::span(runs.results).subspan(initial.size())) {
    Dims shape = seen_from_outside(stack, draft.known.symbols(), runs.earlier_symbols).shape.value();
    shape[0] = 0;
    std::ranges::replace(shape, varying, 0);
    results.push_back(b.full({stack.dtype(), shape}, 0));
  }
  return results;
}

}  // namespace

Branch::Branch(Draft& outer, const std::function<Values(Draft&)>& fill)
    : draft(std::make_unique<Draft>(&outer)),
      earlier_symbols(outer.known.symbols().count()),
      results(fill(*draft)) {}

bool can_join(const Branch& a, const Branch& b) {
  return std::ranges::equal(a.results, b.results, [](Value x, Value y) {
    return is_collection(x) || is_collection(y) || x.rank() == y.rank();
  });
}

Values join_branches(Builder& b, Draft& draft, Dim condition, Branch& if_true, Branch& if_false) {
  Symbols& symbols = draft.known.symbols();
  If op = {.condition = condition};
  std::vector<Form> forms;
  for (size_t i = 0; i < if_true.results.size(); ++i) {
    forms.push_back(either(seen_from_outside(if_true.results[i], symbols, if_true.earlier_symbols),
                           seen_from_outside(if_false.results[i], symbols, if_false.earlier_symbols)));
    add_results(forms.back(), symbols, op.results, op.defines);
  }
  Values operands;
  const auto finish = [&](Branch& branch) {
    Builder inner(branch.draft->graph, b.node_name());
    Values outputs;
    for (size_t i = 0; i < forms.size(); ++i) append(outputs, parts_of(inner, branch.results[i], forms[i]));
    append(operands, branch.draft->captures());
    return branch.draft->finish(outputs);
  };
  op.then_body = finish(if_true);
  op.else_body = finish(if_false);
  const Values results = b.graph().add(op, operands, b.node_name()).outputs();
  std::span<const Value> parts = results;
  return assembled(b, forms, parts);
}

Values repeat(Builder& b, Draft& draft, std::optional<Dim> trips, const Values& initial,
              const TripBuilder& fill, Value starts) {
  const Repetition loop = {trips, initial, fill, starts};
  if (std::optional<Values> results = as_one_loop(b, draft, loop, true)) return *results;

  const Dim runs = (trips ? min(*trips, 1) : 1) * (starts ? draft.known.read(b, starts).value()[0] : 1);
  if (runs == 1) return peeled(b, draft, loop);
  Branch some(draft, [&](Draft& into) {
    Builder inner(into.graph, b.node_name());
    return peeled(inner, into, loop);
  });
  if (runs == 0) return unrun(b, draft, initial, some);
  Branch none(draft, [&](Draft& into) {
    Builder inner(into.graph, b.node_name());
    return unrun(inner, into, initial, some);
  });
  if (can_join(some, none)) return join_branches(b, draft, runs, some, none);
  b.graph().assume(runs - 1,
                   format("node {} must run at least once, since that changes a rank", quote(b.node_name())));
  return peeled(b, draft, loop);
}

}  // namespace ferrule::onnx

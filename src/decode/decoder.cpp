#include "decode/decoder.hpp"

#include <algorithm>

#include "decode/inlined.hpp"
#include "decode/rows.hpp"
#include "ops/packed_matmul.hpp"
#include "passes/match.hpp"

namespace ferrule::decode {
namespace {

void add_inputs(Graph& graph, const std::vector<Signature::Entry>& inputs, Exported::Call& call) {
  for (const auto& [name, type] : inputs) call.inputs[name] = graph.add_input(name, type);
}

/// The last row of `x`, as [1, columns]. It is taken before the product with the vocabulary, which would
/// otherwise be the largest of a prompt's.
Value last_row(Builder& b, Value x, int depth = 8) {
  const Node& node = x.node();
  b.set_node_name(node.name());
  if (depth > 0 && node.is<Reshape>() && node.input(0).rank() > 0 && node.input(0).dim(-1) == x.dim(-1))
    return last_row(b, node.input(0), depth - 1);
  if (depth > 0 && (node.is<MatMul>() || node.is<PackedMatMul>()) && x.rank() == 2)
    return b.make(node.op(), {last_row(b, node.input(0), 0), node.input(1)});
  if (depth > 0 && (node.is<Elementwise>() || node.is<Cast>())) {
    Values operands;
    for (const Value operand : node.inputs()) operands.push_back(last_row(b, operand, depth - 1));
    return b.make(node.op(), operands);
  }
  for (int axis = 0; axis + 1 < x.rank(); ++axis) x = b.slice(x, axis, x.dim(axis) - 1, 1);
  return b.reshape(x, {1, x.dim(-1)});
}

Value scores_of(Builder& b, Value logits) { return b.reshape(last_row(b, logits), {logits.dim(-1)}); }

/// A model of 16 bits often widens its presents only to hand them over.
Value as_computed(Value present) {
  const Node* cast = present.producer<Cast>();
  return cast != nullptr && is_lossless(cast->input(0).dtype(), present.dtype()) ? cast->input(0) : present;
}

bool mentions(const Dims& shape, Dim symbol) {
  return std::ranges::any_of(shape, [&](Dim size) { return depends_on(size, symbol); });
}

/// Whether a step's present for an encoder's states only stands in for one, as a merged model's must.
bool is_placeholder(Value present, Value past) {
  while (present.producer<Cast>()) present = present.node().input(0);
  return present == past || present.type().size() == 0 || constant_of(viewed(present)) != nullptr;
}

/// A copy of the graph that takes the state, in place of the token and the length if it has those, and
/// returns the next state in place of its scores. `count` tokens are read.
Graph with_choice(const Graph& source, Sampling::Form form, Dim count) {
  Graph graph;
  Builder b(graph, "sampling");
  const Value state = graph.add_input(std::string(SequenceState::name), {DType::I64, {3}});
  const Value length = b.slice(state, 0, 1, 1), seed = b.slice(state, 0, 2, 1);
  const Values results = inlined(graph, source, [&](const Port& input) {
    if (input.name == token_input) return b.slice(state, 0, 0, 1);
    return input.name == length_input ? length : graph.add_input(input.name, input.value.type());
  });
  const Value longer = b.add(length, b.dim_value(count));
  graph.add_output(std::string(SequenceState::name),
                   b.concat({choose_token(b, b.reshape(results[0], {results[0].dim(-1)}), form, seed, longer),
                             longer, seed},
                            0));
  for (size_t i = 1; i < results.size(); ++i) graph.add_output(source.outputs()[i].name, results[i]);
  return graph;
}

}  // namespace

Dim prompt_length() { return Dim::symbol("prompt length"); }

Graph step_in_place(const Exported& model, const std::vector<Signature::Entry>& extras,
                    const std::vector<Signature::Entry>& caches, std::vector<Guard>& limits) {
  Graph graph;
  Builder b(graph);
  Exported::Call call = {graph.add_input(std::string(token_input), {DType::I64, {1}}), past_length()};
  std::vector<Signature::Entry> pasts = caches;
  for (auto& [name, type] : pasts) std::ranges::replace(type.shape, cache_capacity(), past_length());
  add_inputs(graph, extras, call);
  add_inputs(graph, pasts, call);
  const Exported::Results results = model.inline_call(b, call);
  graph.add_output("logits", results.logits);

  for (const auto& [name, type] : pasts) {
    const Value past = call.inputs.at(name), present = results.present_for(name);
    Dims longer = type.shape;
    std::ranges::replace(longer, past_length(), past_length() + 1);
    if (longer == type.shape && (!present || is_placeholder(present, past))) continue;
    if (longer == type.shape || !present || present.shape() != longer) {
      fail(
          "{}: the present for {} must be its past with one more token; a state of another kind is not "
          "supported",
          model.name(), quote(name));
    }
    graph.add_output(name, b.cast(present, type.dtype));
  }
  try {
    return with_caches_in_place(std::move(graph), limits);
  } catch (const InputError& error) {
    fail("{}: {}", model.name(), error.what());
  }
}

Decoder::Decoder(const Exported& prompt_model, const Exported& step_model) {
  const std::vector<onnx::DeclaredInput> pasts = step_model.pasts();
  if (pasts.empty()) {
    fail(
        "{}: it takes no past keys and values; export it with them, as Optimum's tasks that end in "
        "\"-with-past\" do",
        step_model.name());
  }
  for (const Exported* model : {&prompt_model, &step_model}) {
    for (const onnx::DeclaredInput& extra : model->extras()) {
      if (std::ranges::count(extras_.inputs, extra.name, &Signature::Entry::name) == 0)
        extras_.inputs.push_back({extra.name, extra.type});
    }
  }
  import_prompt(prompt_model, pasts);
  import_step(step_model);
}

void Decoder::import_prompt(const Exported& model, const std::vector<onnx::DeclaredInput>& pasts) {
  Builder b(prompt_);
  Exported::Call call = {prompt_.add_input(std::string(prompt_input), {DType::I64, {prompt_length()}})};
  add_inputs(prompt_, extras_.inputs, call);
  const Exported::Results results = model.inline_call(b, call);
  prompt_.add_output("scores", scores_of(b, results.logits));
  for (const onnx::DeclaredInput& past : pasts) {
    const Value found = results.present_for(past.name);
    if (!found) fail("{}: it has no \"present\" output for the input {}", model.name(), quote(past.name));
    Value present = as_computed(found);
    if (mentions(present.shape(), prompt_length())) {
      Pad pad = {Dims(present.rank()), Dims(present.rank())};
      const auto axis = std::ranges::find(present.shape(), prompt_length()) - present.shape().begin();
      if (axis == present.rank()) {
        fail(
            "{}: the present for {} is {}, not one entry for each token; export it with a cache that only "
            "grows, "
            "from an open length",
            model.name(), quote(past.name), to_string(present.type()));
      }
      pad.after[axis] = cache_capacity() - prompt_length();
      b.set_node_name(past.name);
      present = b.make(pad, {present, b.scalar(present.dtype(), 0)});
    }
    prompt_.add_output(past.name, present);
  }
  prompt_.remove_dead();
}

void Decoder::import_step(const Exported& model) {
  std::vector<Signature::Entry> caches;
  for (const auto& [name, cache] : std::span(prompt_.outputs()).subspan(1))
    caches.push_back({name, cache.type()});
  step_ = step_in_place(model, extras_.inputs, caches, limits_);
  if (const Dim tokens = step_.outputs()[0].value.type().size(); tokens != vocabulary())
    fail("{}: it has {} tokens, but the prompt's model has {}", model.name(), to_string(tokens),
         vocabulary());
}

Graph Decoder::prompt_graph(Sampling::Form form) const { return with_choice(prompt_, form, prompt_length()); }

Graph Decoder::step_graph(Sampling::Form form, int64_t sequences) const {
  Graph graph = with_choice(step_, form, 1);
  if (sequences == 1) return graph;
  return over_rows(graph, sequences, [](const Port& input) {
    return input.name != settings_input && input.name != bias_input;
  });
}

}  // namespace ferrule::decode

#include "decode/in_place.hpp"

#include <algorithm>
#include <unordered_set>

#include "decode/padding.hpp"
#include "decode/rotation.hpp"
#include "ops/cached_attention.hpp"
#include "passes/match.hpp"
#include "passes/pipeline.hpp"

namespace ferrule::decode {
namespace {

/// The rank, if it is no past.
int64_t token_axis(Value x) { return std::ranges::find(x.shape(), past_length()) - x.shape().begin(); }
bool is_past(Value x) { return x.producer<Parameter>() && token_axis(x) < x.rank(); }

Value input_named(const Graph& graph, const std::string& name) {
  const auto input = std::ranges::find(graph.inputs(), name, &Port::name);
  return input == graph.inputs().end() ? Value() : input->value;
}

/// The new token's part of a GroupQueryAttention's present. That operator reads the length from the mask, and
/// so is imported as a choice between its past and a gather of its new tokens.
std::optional<Value> gathered_token(Value present, const Dims& shape) {
  const Node* choice = applied(present, Fn::Where);
  const Node* gather = choice != nullptr ? choice->input(1).producer<Gather>() : nullptr;
  return gather != nullptr && gather->input(0).shape() == shape ? std::optional(gather->input(0))
                                                                : std::nullopt;
}

/// Makes each present's output only the new token's part of it.
void return_new_tokens(Graph& graph) {
  Builder b(graph);
  std::vector<Port> outputs;
  for (size_t i = 0; i < graph.outputs().size(); ++i) {
    const auto [name, present] = graph.outputs()[i];
    const Value past = input_named(graph, name);
    if (!past) continue;
    Dims shape = past.shape();
    shape[token_axis(past)] = 1;
    if (const auto token = gathered_token(present, shape))
      graph.replace(present, b.concat({past, *token}, token_axis(past)));
  }
  for (const auto& [name, value] : graph.outputs()) {
    const Value past = input_named(graph, name);
    outputs.push_back({name, past ? b.slice(value, token_axis(past), past_length(), 1) : value});
  }
  graph.set_outputs(std::move(outputs));
}

/// Slices of one projection join again only along the axis on which they were cut, and then need no copy.
Value in_one_row(Builder& b, Values parts, DType dtype) {
  Value first = parts[0];
  while (first.producer<Reshape>()) first = first.node().input(0);
  Dims shape(first.producer<Slice>() ? first.rank() : 2, 1);
  const auto axis =
      std::ranges::find_if(first.shape(), [](Dim size) { return size != 1; }) - first.shape().begin();
  const bool is_by_heads = first.producer<Slice>() && axis < first.rank() - 1 &&
                           first.dim(axis) * parts[0].dim(-1) == first.type().size();
  const int64_t along = is_by_heads ? axis : std::ssize(shape) - 1;
  const Dim inner = is_by_heads ? parts[0].dim(-1) : 1;
  for (Value& part : parts) {
    shape.back() = inner, shape[along] = floor_div(part.type().size(), inner);
    part = b.reshape(b.cast(part, dtype), shape);
  }
  return b.concat(parts, along);
}

class CachePlacer {
 public:
  explicit CachePlacer(Graph& source)
      : source_(source),
        b_(graph_),
        length_(graph_.add_input(std::string(length_input), {DType::I64, {1}})),
        padder_(b_, past_length(), cache_capacity() - 1, b_.reshape(length_, {})) {
    for (const auto& [name, token] : source.outputs()) {
      if (const Value past = input_named(source, name)) caches_[past].token = token;
    }
  }

  Graph place() && {
    choose_attentions();
    decompose_the_rest();
    for (const auto& [name, value] : source_.inputs()) add_input(name, value);
    for (const Node* node : source_.sorted()) {
      b_.set_node_name(node->name());
      if (!node->is<Parameter>()) add(*node);
    }
    for (const auto& [name, value] : source_.outputs()) {
      const Value past = input_named(source_, name);
      graph_.add_output(name, past ? updated(past, made_.at(value)) : made_.at(value));
    }
    graph_.remove_dead();
    return std::move(graph_);
  }

 private:
  struct Cache {
    /// In the source: what joins it.
    Value token;
    bool has_attention = false;
    /// In the result. The second is null unless an attention writes it.
    Value before, after;
  };

  /// The past, if `x` is one with its new token.
  std::optional<Value> past_in(Value x) const {
    const Node* concat = x.producer<Concat>();
    const auto cache = concat != nullptr ? caches_.find(concat->input(0)) : caches_.end();
    if (cache == caches_.end() || cache->second.has_attention || concat->attrs<Concat>().axis != 2 ||
        concat->inputs() != Values{cache->first, cache->second.token})
      return std::nullopt;
    return cache->first;
  }

  /// Picks the attentions that become CachedAttention: the first that reads each pair of caches whole.
  void choose_attentions() {
    for (const Node* node : source_.sorted()) {
      if (!node->is<Attention>() || node->input(0).dim(0) != 1 || node->input(0).dim(2) != 1) continue;
      const auto keys = past_in(node->input(1)), values = past_in(node->input(2));
      if (!keys || !values || keys == values || keys->type() != values->type()) continue;
      caches_.at(*keys).has_attention = caches_.at(*values).has_attention = true;
      fused_.insert(node);
    }
  }

  /// The padder takes only primitives.
  void decompose_the_rest() {
    for (bool changed = true; changed;) {
      changed = false;
      source_.remove_dead();
      for (const Node* node : source_.sorted()) {
        if (node->is_erased() || !node->op().is_composite() || fused_.contains(node) ||
            !padder_.affects(*node))
          continue;
        decompose_node(source_, *node);
        changed = true;
      }
    }
  }

  void add_input(const std::string& name, Value value) {
    Type type = value.type();
    if (!is_past(value)) {
      made_[value] = graph_.add_input(name, type);
      return;
    }
    type.shape[token_axis(value)] = cache_capacity();
    const Value cache = caches_.at(value).before = graph_.add_input(name, type);
    made_[value] = b_.slice(cache, token_axis(value), 0, cache_capacity() - 1);
  }

  void add(const Node& node) {
    if (node.op().is_control()) {
      fail("node {} ({}) needs the host in the middle of each token, which a cache in place does not allow",
           quote(node.name()), node.op().name());
    }
    Values operands;
    for (const Value input : node.inputs()) operands.push_back(made_.at(input));
    const Values results = fused_.contains(&node)  ? Values{attention(node, operands)}
                           : padder_.affects(node) ? Values{padder_.rebuild(node, operands)}
                                                   : graph_.add(node.op(), operands, node.name()).outputs();
    for (const Value result : node.outputs()) made_[result] = results[result.index()];
  }

  Value attention(const Node& node, const Values& operands) {
    const auto cache_of = [&](int i) -> Cache& { return caches_.at(node.input(i).node().input(0)); };
    const auto token_of = [&](int i) { return made_.at(node.input(i).node().input(1)); };
    Values parts = {operands[0], token_of(1), token_of(2)};
    Values tables;
    const auto queries = as_rotation(b_, parts[0]), keys = as_rotation(b_, parts[1]);
    const bool rotary = queries && keys && queries->turns == keys->turns;
    if (rotary) parts[0] = queries->heads, parts[1] = keys->heads, tables = {queries->turns};

    const DType dtype = node.output().dtype();
    const Dim heads = operands[0].dim(1), size = operands[0].dim(3);
    if (operands.size() > 3) {
      const Value bias = unbroadcast(operands[3]);
      const Dims shape = {1, bias.dim(1), 1, cache_capacity()};
      tables.push_back(
          b_.reshape(b_.broadcast(b_.cast(bias, widened(dtype)), shape), {1, shape[1], shape[3]}));
    }
    const Value all = b_.reshape(in_one_row(b_, parts, dtype), {1, heads + 2 * operands[1].dim(1), size});
    Values inputs = {all, cache_of(1).before, cache_of(2).before, length_};
    inputs.insert(inputs.end(), tables.begin(), tables.end());
    const auto& plain = node.attrs<Attention>();
    const Node& fused =
        graph_.add(CachedAttention{plain.scale, rotary, plain.zero_masked_rows}, inputs, node.name());
    cache_of(1).after = fused.output(1), cache_of(2).after = fused.output(2);
    return b_.reshape(fused.output(0), node.output().shape());
  }

  /// Without an attention to write it, every slot is stored again. No other slot changes, so its readers do
  /// not mind.
  Value updated(Value past, Value token) {
    const Cache& cache = caches_.at(past);
    if (cache.after) return cache.after;
    const Value slots = b_.iota(cache.before.shape(), token_axis(past));
    return b_.where(b_.apply(Fn::Equal, slots, length_), token, cache.before);
  }

  Graph& source_;
  Graph graph_;
  Builder b_;
  Value length_;
  Padder padder_;
  /// By the source's past.
  std::unordered_map<Value, Cache> caches_;
  std::unordered_set<const Node*> fused_;
  std::unordered_map<Value, Value> made_;
};

}  // namespace

Dim past_length() { return Dim::symbol("past length"); }
Dim cache_capacity() { return Dim::symbol("cache capacity", {.min = 2}); }

Graph with_caches_in_place(Graph graph, std::vector<Guard>& limits) {
  return_new_tokens(graph);
  const PassOptions options;
  for (const std::string_view pass : {"simplify", "raise", "attention", "masks"})
    run_pass(graph, pass, options);
  Graph placed = CachePlacer(graph).place();
  for (const Guard& guard : graph.guards()) {
    if (depends_on(guard.margin, past_length())) {
      limits.push_back(guard);
    } else {
      placed.assume(guard.margin, guard.reason);
    }
  }
  return placed;
}

}  // namespace ferrule::decode

#include "ir/graph.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

namespace ferrule {

constinit const OpKind Parameter::kind = {
    .name = "parameter",
    .visit = [](const Op*, Fields&) -> Op { return Parameter{}; },
};

std::vector<const Node*> Value::users() const {
  std::vector<const Node*> users;
  for (const Node* reader : node_->readers_) {
    if (node_->types_.size() == 1 || std::ranges::count(reader->inputs(), *this) > 0) users.push_back(reader);
  }
  std::ranges::sort(users, {}, &Node::id);
  users.erase(std::unique(users.begin(), users.end()), users.end());
  return users;
}

bool Value::is_graph_output() const { return std::ranges::count(node_->exported_, index_) > 0; }

bool Value::has_one_user() const {
  const Node* user = nullptr;
  for (const Node* reader : node_->readers_) {
    if (reader == user || std::ranges::count(reader->inputs(), *this) == 0) continue;
    if (user != nullptr) return false;
    user = reader;
  }
  return user != nullptr && !is_graph_output();
}

Node::Node(Op op, Values inputs, Types types, std::string name, int id)
    : op_(std::move(op)),
      inputs_(std::move(inputs)),
      types_(std::move(types)),
      name_(std::move(name)),
      id_(id) {}

Values Node::outputs() const {
  Values values;
  for (int i = 0; i < std::ssize(types_); ++i) values.push_back(output(i));
  return values;
}

namespace {

std::string identity_of(const Op& op, const Values& inputs) {
  std::string identity = op.key();
  for (const Value input : inputs) identity += ferrule::format(" %{}.{}", input.node().id(), input.index());
  return identity;
}

}  // namespace

struct Graph::State {
  std::vector<std::unique_ptr<Node>> nodes;
  /// By node id and operand: where the node is among that operand's readers, of which there may be very many.
  std::vector<std::vector<size_t>> places;
  std::unordered_map<std::string, Node*> by_identity;
  std::vector<Port> inputs, outputs;
  std::vector<Guard> guards;
  FixedInputs fixed_inputs;
  /// By the symbol's name.
  std::map<std::string, const Node*> definers;

  Node& node_of(Value value) const {
    const auto id = static_cast<size_t>(value.node().id());
    FERRULE_ASSERT(id < nodes.size() && nodes[id].get() == &value.node() && !value.node().is_erased());
    return *nodes[id];
  }

  Node& create(Op op, Values operands, Types types, std::string name) {
    Node& node = *nodes.emplace_back(new Node(std::move(op), std::move(operands), std::move(types),
                                              std::move(name), static_cast<int>(nodes.size())));
    places.emplace_back(node.inputs_.size());
    for (size_t i = 0; i < node.inputs_.size(); ++i) start_reading(node, i);
    return node;
  }

  static Dims defined_by(const Node& node) {
    return node.op_.is_control() ? node.op_.kind().defines(node.op_) : Dims();
  }

  void link_symbols(Node& node) {
    for (const Dim symbol : definers.empty() ? Dims() : node.op_.symbols()) {
      const auto definer = definers.find(symbol.symbol_name());
      if (definer != definers.end()) node.definers_.push_back(definer->second);
    }
    for (const Dim symbol : defined_by(node)) {
      if (!definers.emplace(symbol.symbol_name(), &node).second)
        fail("{} is defined twice", to_string(symbol));
    }
  }

  void forget_identity(const Node& node) {
    const auto entry = by_identity.find(identity_of(node.op_, node.inputs_));
    if (entry != by_identity.end() && entry->second == &node) by_identity.erase(entry);
  }

  void start_reading(Node& reader, size_t operand) {
    std::vector<Node*>& readers = node_of(reader.inputs_[operand]).readers_;
    places[reader.id()][operand] = readers.size();
    readers.push_back(&reader);
  }

  /// The last reader takes the freed place.
  void stop_reading(const Node& reader, size_t operand) {
    Node& source = node_of(reader.inputs_[operand]);
    const size_t freed = std::exchange(places[reader.id()][operand], SIZE_MAX);
    const Node& last = *(source.readers_[freed] = source.readers_.back());
    source.readers_.pop_back();
    for (size_t i = 0; i < last.inputs_.size(); ++i) {
      size_t& place = places[last.id()][i];
      if (&last.inputs_[i].node() == &source && place == source.readers_.size()) place = freed;
    }
  }

  void erase_unused(std::vector<Node*> suspects) {
    while (!suspects.empty()) {
      Node& node = *suspects.back();
      suspects.pop_back();
      if (node.erased_ || !node.readers_.empty() || !node.exported_.empty() || node.is<Parameter>()) continue;
      if (!defined_by(node).empty()) continue;
      forget_identity(node);
      for (size_t i = 0; i < node.inputs_.size(); ++i) {
        stop_reading(node, i);
        suspects.push_back(&node_of(node.inputs_[i]));
      }
      node.inputs_.clear();
      node.erased_ = true;
    }
  }

  void redirect_outputs(Value from, Value to) {
    if (std::erase(node_of(from).exported_, from.index()) == 0) return;
    for (Port& port : outputs) {
      if (port.value != from) continue;
      port.value = to;
      node_of(to).exported_.push_back(to.index());
    }
  }

  /// Returns the node that `reader` now equals, which is itself unless there was one already.
  const Node& redirect(Node& reader, Value from, Value to) {
    forget_identity(reader);
    for (size_t i = 0; i < reader.inputs_.size(); ++i) {
      if (reader.inputs_[i] != from) continue;
      stop_reading(reader, i);
      reader.inputs_[i] = to;
      start_reading(reader, i);
    }
    return *by_identity.try_emplace(identity_of(reader.op_, reader.inputs_), &reader).first->second;
  }
};

Graph::Graph() : state_(std::make_unique<State>()) {}
Graph::Graph(Graph&&) noexcept = default;
Graph& Graph::operator=(Graph&&) noexcept = default;
Graph::~Graph() = default;

const std::vector<Port>& Graph::inputs() const { return state_->inputs; }
const std::vector<Port>& Graph::outputs() const { return state_->outputs; }
const std::vector<Guard>& Graph::guards() const { return state_->guards; }
const FixedInputs& Graph::fixed_inputs() const { return state_->fixed_inputs; }
int Graph::node_limit() const { return static_cast<int>(state_->nodes.size()); }
const Node& Graph::node(int id) const { return *state_->nodes.at(id); }

Value Graph::add_input(std::string name, Type type) {
  const Value value = state_->create(Parameter{}, {}, {std::move(type)}, name).output();
  state_->inputs.push_back({std::move(name), value});
  return value;
}

const Node& Graph::add(const Op& op, Values inputs, std::string name) {
  std::string identity = identity_of(op, inputs);
  if (const auto equal = state_->by_identity.find(identity); equal != state_->by_identity.end()) {
    return *equal->second;
  }
  Types input_types;
  for (const Value input : inputs) input_types.push_back(state_->node_of(input).types_[input.index()]);
  Types types = op.kind().infer(op, input_types);
  Node& node = state_->create(op, std::move(inputs), std::move(types), std::move(name));
  state_->link_symbols(node);
  state_->by_identity.emplace(std::move(identity), &node);
  return node;
}

void Graph::add_output(std::string name, Value value) {
  state_->node_of(value).exported_.push_back(value.index());
  state_->outputs.push_back({std::move(name), value});
}

void Graph::set_outputs(std::vector<Port> outputs) {
  for (const Port& port : state_->outputs) state_->node_of(port.value).exported_.clear();
  state_->outputs.clear();
  for (Port& port : outputs) add_output(std::move(port.name), port.value);
}

void Graph::assume(Dim margin, std::string reason) {
  if (known_le(0, margin) || std::ranges::count(state_->guards, margin, &Guard::margin) > 0) return;
  if (known_lt(margin, 0)) throw InputError(reason);
  state_->guards.push_back({margin, std::move(reason)});
}

void Graph::fix_input(const std::string& name, const Tensor& value) { state_->fixed_inputs[name] = value; }

void Graph::assume_as(const Graph& other) {
  for (const Guard& guard : other.guards()) assume(guard.margin, guard.reason);
  for (const auto& [name, value] : other.fixed_inputs()) fix_input(name, value);
}

std::vector<const Node*> Graph::sorted() const {
  std::vector<const Node*> order;
  std::vector<bool> needed(state_->nodes.size());
  std::vector<const Node*> stack;
  for (const Port& port : outputs()) stack.push_back(&port.value.node());
  for (const auto& [symbol, definer] : state_->definers) stack.push_back(definer);
  while (!stack.empty()) {
    const Node* node = stack.back();
    stack.pop_back();
    if (needed[node->id()]) continue;
    needed[node->id()] = true;
    for (const Value input : node->inputs()) stack.push_back(&input.node());
  }

  std::vector<bool> placed(state_->nodes.size());
  const auto place = [&](const Node& node) {
    if (!placed[node.id()]) order.push_back(&node);
    placed[node.id()] = true;
  };
  const auto first_unplaced_before = [&](const Node& node) -> const Node* {
    for (const Value input : node.inputs_) {
      if (!placed[input.node().id()]) return &input.node();
    }
    for (const Node* definer : node.definers_) {
      if (!placed[definer->id()]) return definer;
    }
    return nullptr;
  };
  for (const Port& port : inputs()) place(port.value.node());
  // Each node in order of creation, after whichever younger nodes rewrites have put before it.
  for (const auto& next : state_->nodes) {
    if (needed[next->id()]) stack.push_back(next.get());
    while (!stack.empty()) {
      if (const Node* missing = first_unplaced_before(*stack.back())) {
        stack.push_back(missing);
        FERRULE_ASSERT(stack.size() <= placed.size());
      } else {
        place(*stack.back());
        stack.pop_back();
      }
    }
  }
  return order;
}

std::vector<const Node*> Graph::replace(Value from, Value to) {
  FERRULE_ASSERT(from.type() == to.type());
  std::vector<const Node*> changed;
  std::vector<Node*> abandoned;
  std::unordered_map<Value, Value> replaced;
  std::vector<std::pair<Value, Value>> pending = {{from, to}};
  while (!pending.empty()) {
    auto [old, fresh] = pending.back();
    pending.pop_back();
    while (replaced.contains(fresh)) fresh = replaced.at(fresh);
    if (old == fresh) continue;
    replaced.emplace(old, fresh);
    abandoned.push_back(&state_->node_of(old));
    state_->redirect_outputs(old, fresh);
    for (const Node* user : old.users()) {
      const Node& twin = state_->redirect(*state_->nodes[user->id()], old, fresh);
      changed.push_back(&twin);
      if (&twin == user) continue;
      for (const Value result : user->outputs()) pending.emplace_back(result, twin.output(result.index()));
    }
  }
  abandoned.push_back(&state_->node_of(to));
  state_->erase_unused(std::move(abandoned));
  std::erase_if(changed, [](const Node* node) { return node->is_erased(); });
  return changed;
}

void Graph::remove_dead(int first) {
  std::vector<Node*> suspects;
  for (int id = first; id < node_limit(); ++id) suspects.push_back(state_->nodes[id].get());
  state_->erase_unused(std::move(suspects));
}

Graph Graph::clone() const {
  Graph copy;
  std::vector<const Node*> twins(state_->nodes.size());
  const auto twin_of = [&](Value value) { return twins[value.node().id()]->output(value.index()); };
  for (const Port& port : inputs()) {
    twins[port.value.node().id()] = &copy.add_input(port.name, port.value.type()).node();
  }
  for (const Node* node : sorted()) {
    if (node->is<Parameter>()) continue;
    Values operands = node->inputs();
    std::ranges::transform(operands, operands.begin(), twin_of);
    twins[node->id()] = &copy.add(node->op(), std::move(operands), node->name());
  }
  for (const Port& port : outputs()) copy.add_output(port.name, twin_of(port.value));
  copy.assume_as(*this);
  return copy;
}

}  // namespace ferrule

// One SSA graph of immutable values. It keeps no order of its own: `sorted()` derives one. Equal nodes are
// one node, and a node is erased when a replacement takes its last use.
//
// A node that defines a symbol is never erased, and comes before every node that mentions the symbol.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "ir/op.hpp"

namespace ferrule {

class Node;

/// One result of a node.
class Value {
 public:
  Value() = default;
  Value(const Node* node, int index) : node_(node), index_(index) {}

  const Node& node() const { return *node_; }
  int index() const { return index_; }

  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Dims& shape() const { return type().shape; }
  int rank() const { return type().rank(); }
  /// A negative axis counts from the end.
  Dim dim(int64_t axis) const { return shape().at(axis < 0 ? axis + rank() : axis); }

  /// The node that computes this value, if it has the given operator.
  template <class Attributes>
  const Node* producer() const;

  /// The nodes that read this value, each once.
  std::vector<const Node*> users() const;
  bool is_graph_output() const;
  /// Read by exactly one node, and not an output of the graph.
  bool has_one_user() const;

  explicit operator bool() const { return node_ != nullptr; }
  bool operator==(const Value&) const = default;

 private:
  const Node* node_ = nullptr;
  int index_ = 0;
};

using Values = std::vector<Value>;

/// The operator of a graph's inputs, which only `Graph::add_input` makes.
struct Parameter {
  static const OpKind kind;
};

class Node {
 public:
  const Op& op() const { return op_; }
  template <class Attributes>
  bool is() const {
    return op_.as<Attributes>() != nullptr;
  }
  template <class Attributes>
  const Attributes& attrs() const {
    FERRULE_ASSERT(is<Attributes>());
    return *op_.as<Attributes>();
  }

  const Values& inputs() const { return inputs_; }
  Value input(size_t i) const { return inputs_.at(i); }
  const Types& types() const { return types_; }
  Value output(int i = 0) const { return {this, i}; }
  Values outputs() const;

  /// The name of the user's node that this one came from. May be empty, and need not be unique.
  const std::string& name() const { return name_; }
  /// Counts nodes in order of creation, from 0. Below `Graph::node_limit()`.
  int id() const { return id_; }
  /// An erased node stays addressable for as long as its graph, with no inputs.
  bool is_erased() const { return erased_; }

 private:
  friend class Graph;
  friend class Value;
  Node(Op op, Values inputs, Types types, std::string name, int id);

  Op op_;
  Values inputs_;
  Types types_;
  std::string name_;
  int id_;
  bool erased_ = false;
  std::vector<Node*> readers_;         // One entry for each operand that is a result of this node.
  std::vector<int> exported_;          // The result index of each graph output that is a result of this node.
  std::vector<const Node*> definers_;  // Of the symbols in its attributes.
};

inline const Type& Value::type() const { return node_->types_[index_]; }

template <class Attributes>
const Node* Value::producer() const {
  return node_->is<Attributes>() ? node_ : nullptr;
}

/// A named input or output of a graph.
struct Port {
  std::string name;
  Value value;
};

/// An assumption about sizes, checked as soon as they are known: `margin >= 0`.
struct Guard {
  Dim margin;
  std::string reason;
};

/// The inputs whose values were compiled in, by name. A run must give them again.
using FixedInputs = std::map<std::string, Tensor>;

class Graph {
 public:
  Graph();
  Graph(Graph&&) noexcept;
  Graph& operator=(Graph&&) noexcept;
  ~Graph();

  Value add_input(std::string name, Type type);
  /// Infers the types, and returns an equal node if there is one already.
  const Node& add(const Op& op, Values inputs, std::string name = {});
  void add_output(std::string name, Value value);
  /// The old outputs' nodes stay until `remove_dead`.
  void set_outputs(std::vector<Port> outputs);
  /// Records `margin >= 0` unless it is provable. A provably false one is an InputError with that reason.
  void assume(Dim margin, std::string reason);
  void fix_input(const std::string& name, const Tensor& value);
  /// Takes over the other's guards and fixed inputs.
  void assume_as(const Graph& other);

  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  const std::vector<Guard>& guards() const;
  const FixedInputs& fixed_inputs() const;

  /// The inputs, then every node that an output or a symbol needs, operands before users. Deterministic, and
  /// as close to the order of creation as that allows.
  std::vector<const Node*> sorted() const;
  int node_limit() const;
  const Node& node(int id) const;

  /// Makes every reader of `from` read `to`, which has the same type and must not depend on `from`. Merges
  /// nodes that become equal, and erases those left unused. Returns the nodes whose operands changed.
  std::vector<const Node*> replace(Value from, Value to);
  /// Erases unused nodes with an id of `first` or more, and whatever only they used.
  void remove_dead(int first = 0);

  Graph clone() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ferrule

template <>
struct std::hash<ferrule::Value> {
  size_t operator()(const ferrule::Value& value) const {
    return static_cast<size_t>(value.node().id()) * 4 + static_cast<size_t>(value.index());
  }
};

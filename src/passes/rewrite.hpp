// The rewrite driver. A rule only says what a node's result could be instead; the driver picks the nodes,
// checks the types, clears away what is left unused, and traces and counts each rewrite.
#pragma once

#include "ops/builder.hpp"
#include "passes/pipeline.hpp"

namespace ferrule {

enum class Accuracy {
  /// The same bits, but for the sign of a zero.
  Exact,
  /// The same real function, rounded differently.
  Rounding,
  /// Another function. Applied only under fast math.
  Approximate,
};

/// The nodes that a rule looks at: those of one operator, of one scalar function, or all.
class Trigger {
 public:
  Trigger() = default;
  Trigger(const OpKind& kind) : kind_(&kind) {}           // NOLINT(google-explicit-constructor)
  Trigger(Fn fn) : kind_(&Elementwise::kind), fn_(fn) {}  // NOLINT(google-explicit-constructor)

  bool matches(const Node& node) const {
    return (!kind_ || kind_ == &node.op().kind()) && (!fn_ || node.attrs<Elementwise>().fn == *fn_);
  }

 private:
  const OpKind* kind_ = nullptr;
  std::optional<Fn> fn_;
};

struct Rule {
  std::string_view name;
  Trigger trigger;
  Accuracy accuracy;
  /// A value of the node's type to use in its place. It may build nodes and then give up, but those count as
  /// users until it returns.
  std::function<std::optional<Value>(Builder&, const Node&)> apply;
};

using Rules = std::vector<Rule>;

/// One graph on its way through the passes.
class Rewriter {
 public:
  Rewriter(Graph& graph, PassOptions options);

  Graph& graph() const { return graph_; }
  const PassOptions& options() const { return options_; }

  /// Simplifies and applies `rules` until nothing changes. Operands are rewritten before their users, and
  /// for one node the first rule that applies wins, so `rules` see simplified operands.
  void run(const Rules& rules = {});

  /// For a change that no rule can express: counts and traces it, unless the budget is spent.
  bool admit(std::string_view rule, const Node& at);

 private:
  bool visit(const Node& node, const Rules& rules);
  bool attempt(const Rule& rule, const Node& node);

  Graph& graph_;
  PassOptions options_;
  Rules simplifications_;
  std::optional<int64_t> budget_;
  bool traces_;
  int64_t rewrites_ = 0;
};

/// For a pass that makes a new graph from an old one, node by node.
template <class T>
class ValueMap {
 public:
  explicit ValueMap(const Graph& graph) : results_(graph.node_limit()) {}

  T& operator[](Value value) {
    std::vector<T>& results = results_[value.node().id()];
    results.resize(value.node().types().size());
    return results[value.index()];
  }

 private:
  std::vector<std::vector<T>> results_;
};

/// A graph with no nodes yet that assumes what `graph` does.
Graph with_guards_of(const Graph& graph);

}  // namespace ferrule

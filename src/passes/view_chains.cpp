// Bounds the chains of views that simplification has left. A reader absorbs its whole chain as one index
// formula, which doubles in size with each reshape that does not cancel. The last pass, since no rewrite
// keeps its copies.
#include "passes/match.hpp"
#include "passes/passes.hpp"

namespace ferrule {
namespace {

/// A reshape counts as many views.
constexpr int longest_chain = 40, reshape_length = 8;

}  // namespace

void break_view_chains(Rewriter& rewriter) {
  Graph& graph = rewriter.graph();
  std::vector<int> lengths(graph.node_limit());
  std::vector<const Node*> overlong;
  for (const Node* node : graph.sorted()) {
    if (!is_view(*node)) continue;
    const int own = node->is<Reshape>() ? reshape_length : 1, before = lengths[node->input(0).node().id()];
    if (before + own > longest_chain) overlong.push_back(node);
    lengths[node->id()] = before + own > longest_chain ? own : before + own;
  }
  for (const Node* view : overlong) {
    Builder b(graph, view->name());
    const Value copy = b.make(Cast{view->output().dtype()}, view->inputs());
    graph.replace(view->output(), b.make(view->op(), {copy}));
  }
}

}  // namespace ferrule

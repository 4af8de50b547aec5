#include "passes/rewrite.hpp"

#include "base/log.hpp"
#include "base/progress.hpp"
#include "base/settings.hpp"
#include "passes/passes.hpp"

namespace ferrule {
namespace {

/// A sweep rewrites what it builds too, so a further one only finds what a lost user has made possible.
constexpr int sweep_limit = 1000;

bool is_traced(std::string_view rule, const Node& at) {
  const std::string wanted = text_setting(Setting::TraceMatchesFor).value_or("");
  return rule.find(wanted) != rule.npos || at.name().find(wanted) != std::string::npos;
}

Rules joined(std::initializer_list<Rules> lists) {
  Rules all;
  for (const Rules& rules : lists) all.insert(all.end(), rules.begin(), rules.end());
  return all;
}

}  // namespace

Rewriter::Rewriter(Graph& graph, PassOptions options)
    : graph_(graph),
      options_(std::move(options)),
      // Folding is last, so that it sees operands from which every broadcast has been taken out.
      simplifications_(
          joined({movement_rules(), indexing_rules(), arithmetic_rules(), folding_rules(options_.folder)})),
      budget_(integer_setting(Setting::RewriteBudget)),
      traces_(is_enabled(Setting::TraceMatches) || text_setting(Setting::TraceMatchesFor)) {}

void Rewriter::run(const Rules& rules) {
  const Rules all = joined({simplifications_, rules});
  graph_.remove_dead();
  for (int sweep = 0; sweep < sweep_limit; ++sweep) {
    bool changed = false;
    for (const Node* node : graph_.sorted()) changed |= visit(*node, all);
    if (!changed) return;
  }
  fail<InternalError>("the rewrite rules undo each other");
}

bool Rewriter::admit(std::string_view rule, const Node& at) {
  if (budget_ && rewrites_ >= *budget_) return false;
  ++rewrites_;
  if (traces_ && is_traced(rule, at)) {
    write_log(LogLevel::Info, format("rewrite {}: {} at {}", rewrites_, rule, quote(at.name())));
  }
  return true;
}

bool Rewriter::visit(const Node& node, const Rules& rules) {
  if (node.is_erased() || node.types().size() != 1 || node.op().is_control()) return false;
  checkpoint("optimising");
  for (const Rule& rule : rules) {
    if (!rule.trigger.matches(node)) continue;
    const int first = graph_.node_limit();
    const bool applied = attempt(rule, node);
    const int end = graph_.node_limit();
    if (end > first) graph_.remove_dead(first);
    if (!applied) continue;
    for (int id = first; id < end; ++id) visit(graph_.node(id), rules);
    return true;
  }
  return false;
}

bool Rewriter::attempt(const Rule& rule, const Node& node) {
  if (rule.accuracy == Accuracy::Approximate && !options_.fast_math) return false;
  Builder builder(graph_, node.name());
  const std::optional<Value> result = rule.apply(builder, node);
  if (!result || *result == node.output()) return false;
  if (result->type() != node.output().type()) {
    fail<InternalError>("rule {} turned the {} of node {} into {}", rule.name,
                        to_string(node.output().type()), quote(node.name()), to_string(result->type()));
  }
  if (!admit(rule.name, node)) return false;
  graph_.replace(node.output(), *result);
  return true;
}

Graph with_guards_of(const Graph& graph) {
  Graph result;
  result.assume_as(graph);
  return result;
}

}  // namespace ferrule

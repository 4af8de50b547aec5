#include "passes/pipeline.hpp"

#include <algorithm>

#include "base/activity.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "base/stopwatch.hpp"
#include "ops/text.hpp"
#include "passes/migraphx_passes.hpp"
#include "passes/passes.hpp"

namespace ferrule {
namespace {

void simplify(Rewriter& rewriter) { rewriter.run(); }

/// No target could run the graph without this, so it is outside the rewrite budget.
void decompose_unclaimed(Rewriter& rewriter) {
  Graph& graph = rewriter.graph();
  const auto& claims = rewriter.options().claims;
  for (bool changed = true; changed;) {
    changed = false;
    graph.remove_dead();
    for (const Node* node : graph.sorted()) {
      if (node->is_erased() || !node->op().is_composite() || (claims && claims(*node))) continue;
      decompose_node(graph, *node);
      changed = true;
    }
  }
}

struct Pass {
  std::string_view name;
  void (*run)(Rewriter&);
  bool required = false;
};

constexpr Pass passes[] = {
    // A calibration names the nodes of the imported graph.
    {"quantize", insert_quantizers},
    {"simplify", simplify},
    {"raise", raise_functions},
    {"attention", match_attention},
    {"masks", simplify_masks},
    {"layout", carry_layouts},
    // After attention has taken its scales, and layout has put the channels last.
    {"weights", fold_into_contractions},
    {"siblings", merge_sibling_matmuls},
    {"bytes", contract_in_bytes},
    // Weights are folded at full precision, and rounded once.
    {"weight_only", pack_weights},
    {"narrow", narrow_floats},
    {"approximate", approximate_functions},
    {"pools", move_pools},
    // It computes moments in f32, which must not be narrowed.
    {"group_norms", split_group_norms},
    // These two count bytes, so they need the final types.
    {"space_to_depth", move_space_to_depth},
    {"align_channels", align_channels},
    {"decompose", decompose_unclaimed, true},
    {"tidy", simplify},
    {"view_chains", break_view_chains},
};

const Pass& find_pass(std::string_view name) {
  const Pass* pass = std::ranges::find(passes, name, &Pass::name);
  if (pass != std::end(passes)) return *pass;
  const std::optional<std::string_view> counterpart = counterpart_of_pass(name);
  fail("there is no pass {}{}{}; the passes are {}", quote(name),
       counterpart ? ", which is MIGraphX's: " : "", counterpart.value_or(""), join(pass_names()));
}

}  // namespace

void decompose_node(Graph& graph, const Node& node) {
  const Values parts = node.op().kind().decompose(node.op(), graph, node.inputs(), node.name());
  // The node goes with its last reader, and a part without readers takes its operands along.
  Values read = node.outputs();
  std::erase_if(read, [](Value result) { return result.users().empty() && !result.is_graph_output(); });
  for (const Value result : read) graph.replace(result, parts[result.index()]);
}

void optimize(Graph& graph, const PassOptions& options) {
  const std::vector<std::string> disabled = list_setting(Setting::DisablePasses);
  for (const std::string& name : disabled) {
    if (find_pass(name).required)
      fail("the pass {} cannot be disabled: no target runs without it", quote(name));
  }
  const bool times = is_enabled(Setting::TimePasses);
  const bool traces = is_enabled(Setting::TraceCompile);
  Rewriter rewriter(graph, options);
  for (const Pass& pass : passes) {
    if (std::ranges::find(disabled, pass.name) != disabled.end()) continue;
    const Activity activity(format("pass {}", pass.name));
    const Stopwatch watch;
    pass.run(rewriter);
    if (times) write_log(LogLevel::Info, format("pass {}: {:.2f} ms", pass.name, watch.milliseconds()));
    if (traces) write_log(LogLevel::Info, format("after {}:\n{}", pass.name, print_graph(graph)));
  }
}

std::vector<std::string_view> pass_names() {
  std::vector<std::string_view> names;
  for (const Pass& pass : passes) names.push_back(pass.name);
  return names;
}

void run_pass(Graph& graph, std::string_view name, const PassOptions& options) {
  Rewriter rewriter(graph, options);
  find_pass(name).run(rewriter);
}

}  // namespace ferrule

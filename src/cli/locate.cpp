#include "cli/locate.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "cli/excerpt.hpp"
#include "cli/output.hpp"
#include "cli/verdict.hpp"
#include "ops/evaluate.hpp"

namespace ferrule::cli {
namespace {

using Nodes = std::vector<const Node*>;

/// Runs the reference once and keeps its values, against which it then checks parts of the graph.
class Checker {
 public:
  Checker(const Graph& graph, const Tensors& inputs, const Options& options)
      : graph_(graph),
        options_(options),
        narrow_(options.compile.precision.value_or(DType::F32)),
        nodes_(graph.sorted()),
        depths_(graph.node_limit()) {
    sizes_ = signature_of(graph).bind(inputs);
    for (size_t i = 0; i < inputs.size(); ++i) values_[graph.inputs()[i].value] = inputs[i];
    for (const Node* node : nodes_) {
      int& depth = depths_[node->id()];
      for (Value operand : node->inputs()) depth = std::max(depth, depth_of(operand.node()));
      if (depth > 0 || node->is<Parameter>()) ++depth;
      if (!node->is<Parameter>() && !node->is<Constant>()) evaluate_node(*node);
    }
  }

  const Nodes& nodes() const { return nodes_; }
  /// The length of the longest path from an input: 1 for an input, and 0 for what depends on none.
  int depth_of(const Node& node) const { return depths_[node.id()]; }
  bool is_computed(const Node& node) const { return depth_of(node) > 1; }
  /// What --trim takes to end the graph at this node.
  int64_t trim_of(const Node& node) const { return nodes_.end() - std::ranges::find(nodes_, &node) - 1; }

  bool passes_alone(const Node& node) {
    // Whether a huge operand, such as a mask, is kept in f32 depends on where it comes from.
    const bool needs_origin =
        std::ranges::any_of(node.inputs(), [&](Value x) { return excess_of(x).has_value(); });
    return needs_origin ? passes_up_to(node) : passes(Nodes{&node});
  }

  bool passes_up_to(const Node& node) {
    const auto [known, is_new] = prefix_results_.try_emplace(&node);
    if (is_new) known->second = passes(std::span(nodes_).first(nodes_.size() - trim_of(node)));
    return known->second;
  }

  /// A part's result is never rounded to 16 bits, so an overflow first shows in the node that reads it.
  void point_at_overflows(const Node& node) const {
    for (Value operand : node.inputs()) {
      if (const auto largest = excess_of(operand)) {
        print("It reads values up to {:g}, too large for {}, from {}", *largest, name_of(narrow_),
              describe_node(operand.node()));
      }
    }
  }

 private:
  /// The largest finite magnitude, if the flags' precision cannot hold it.
  std::optional<double> excess_of(Value value) const {
    if (value.dtype() != DType::F32 || narrow_ == DType::F32) return std::nullopt;
    const std::vector<double> numbers = reference({value})[0].to_reals();
    double largest = 0;
    for (double x : numbers) largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
    return largest > largest_finite(narrow_) ? std::optional(largest) : std::nullopt;
  }

  Tensors reference(const Values& values) const {
    Tensors tensors;
    for (Value value : values) {
      const Node* constant = value.producer<Constant>();
      tensors.push_back(constant ? constant->attrs<Constant>().value.load() : values_.at(value));
    }
    return tensors;
  }

  void evaluate_node(const Node& node) {
    try {
      const Tensors results = evaluate_defining(node.op(), reference(node.inputs()), sizes_);
      for (Value value : node.outputs()) values_[value] = results[value.index()];
    } catch (const RunError& error) {
      fail<RunError>("{}: {}", describe_node(node), error.what());
    }
  }

  bool passes(std::span<const Node* const> nodes) {
    const Node& last = *nodes.back();
    const Excerpt part = excerpt(graph_, nodes);
    Verdict verdict;
    try {
      const Tensors inputs = reference(part.sources);
      verdict = judge(run_trial(part.graph, inputs, options_),
                      options_.reference_in_double ? reference_outputs(part.graph, inputs, options_)
                                                   : reference(last.outputs()),
                      options_);
    } catch (const InputError&) {
      throw;
    } catch (const Error& error) {
      verdict = {.passed = false, .findings = format("FAILED: {}\n", one_line(error.what()))};
    }
    print("Verify: {}: {}: {}", trim_of(last), describe_node(last), verdict.passed ? "passed" : "FAILED");
    if (!verdict.passed) print_text(verdict.findings);
    return verdict.passed;
  }

  const Graph& graph_;
  Bindings sizes_;
  const Options& options_;
  DType narrow_;
  Nodes nodes_;
  std::vector<int> depths_;
  std::unordered_map<Value, Tensor> values_;
  std::unordered_map<const Node*, bool> prefix_results_;
};

/// Prints the earliest of the failed nodes, which are in the graph's order.
bool conclude(const Checker& checker, const Nodes& failed) {
  if (failed.empty()) return true;
  print("Failure starts at: {}", checker.trim_of(*failed[0]));
  print("That is {}; --trim {} ends the graph there", describe_node(*failed[0]), checker.trim_of(*failed[0]));
  checker.point_at_overflows(*failed[0]);
  return false;
}

/// The longest path of computed nodes that ends at `last`, from there backward.
Nodes longest_path(const Checker& checker, const Node& last) {
  const auto depth = [&](Value value) { return checker.depth_of(value.node()); };
  Nodes path;
  for (const Node* node = &last; checker.is_computed(*node);
       node = &std::ranges::max(node->inputs(), {}, depth).node()) {
    path.push_back(node);
  }
  return path;
}

const Node* first_failing(Checker& checker, const Values& values) {
  for (Value value : values) {
    if (checker.is_computed(value.node()) && !checker.passes_up_to(value.node())) return &value.node();
  }
  return nullptr;
}

}  // namespace

bool verify_each_node(const Graph& graph, const Tensors& inputs, const Options& options) {
  Checker checker(graph, inputs, options);
  Nodes failed;
  for (const Node* node : checker.nodes()) {
    const bool is_view = node->is<Reshape>() || node->is<Transpose>() || node->is<Broadcast>();
    if (checker.is_computed(*node) && !is_view && !checker.passes_alone(*node)) failed.push_back(node);
  }
  return conclude(checker, failed);
}

bool verify_each_prefix(const Graph& graph, const Tensors& inputs, const Options& options) {
  Checker checker(graph, inputs, options);
  Nodes failed;
  for (auto node = checker.nodes().rbegin(); node != checker.nodes().rend(); ++node) {
    if (checker.is_computed(**node) && !checker.passes_up_to(**node)) failed.insert(failed.begin(), *node);
  }
  return conclude(checker, failed);
}

bool verify_by_bisection(const Graph& graph, const Tensors& inputs, const Options& options) {
  Checker checker(graph, inputs, options);
  Values suspects;
  for (const Port& output : graph.outputs()) suspects.push_back(output.value);
  Nodes culprit;
  // The error may enter the path from a shorter branch, so the search goes on from any operand that fails.
  while (const Node* failing = first_failing(checker, suspects)) {
    const Nodes path = longest_path(checker, *failing);
    size_t fails = 0;
    for (size_t passes = path.size(); passes - fails > 1;) {
      const size_t middle = (fails + passes) / 2;
      (checker.passes_up_to(*path[middle]) ? passes : fails) = middle;
    }
    culprit = {path[fails]};
    suspects = path[fails]->inputs();
  }
  return conclude(checker, culprit);
}

}  // namespace ferrule::cli

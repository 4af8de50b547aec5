// Works from the outputs back. A value that some step needs in memory becomes the root of a region, which
// takes in every producer that it can compute itself; what it still has to load is needed in turn.
#include "fuse/fuse.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_map>

#include "base/progress.hpp"
#include "base/settings.hpp"
#include "fuse/homes.hpp"
#include "fuse/lowering.hpp"
#include "fuse/neighbours.hpp"
#include "fuse/solver_steps.hpp"
#include "fuse/views.hpp"
#include "ops/cached_attention.hpp"
#include "ops/limits.hpp"
#include "ops/recurrence.hpp"

namespace ferrule {
namespace {

/// Bounds a kernel's registers and compile time, and the depth of the lowering's recursion.
constexpr size_t most_members = 96;
/// Likewise, for the parts of all the concats among them.
constexpr size_t most_parts = 2 * widest_concat;

class Fuser {
 public:
  Fuser(const Graph& graph, const Target& target, bool fast_math)
      : graph_(graph),
        target_(target),
        fast_math_(fast_math),
        order_(graph.sorted()),
        position_(graph.node_limit()),
        first_reader_(graph.node_limit(), order_.size()) {
    for (size_t i = order_.size(); i-- > 0;) {
      const Node& node = *order_[i];
      position_[node.id()] = i;
      for (const Value input : node.inputs()) {
        size_t& first = first_reader_[input.node().id()];
        first = std::min(first, is_view(node) ? first_reader_[node.id()] : i);
      }
    }
  }

  Plan plan() && {
    claim_epilogues();
    homes_ = Homes(order_, contractions_, target_);
    claim_prologues();
    Values results;
    for (const Port& port : graph_.outputs()) results.push_back(dense_operand(port.value).stored);
    need(results);
    for (const Node* node : order_) {
      if (node->op().is_control()) needed_.insert(node);
    }

    std::vector<Task> tasks;
    for (auto next = order_.rbegin(); next != order_.rend(); ++next) {
      const Node& node = **next;
      if (!needed_.contains(&node) || exported_.contains(&node) || node.is<Parameter>() ||
          node.is<Constant>())
        continue;
      if (homes_.is_erased(node)) {
        need(node.inputs());
        continue;
      }
      Task task = task_for(node);
      need(task.inputs);
      tasks.push_back(homes_.moved(std::move(task)).value());
    }
    std::ranges::reverse(tasks);
    if (fuses_pointwise_) join_neighbours(tasks, results, target_);
    return build_plan(graph_, std::move(tasks), results);
  }

 private:
  size_t position(const Node* node) const { return position_[node->id()]; }

  void need(const Values& values) {
    for (const Value value : values) needed_.insert(&value.node());
  }

  /// A sum of two contractions goes to the one at the end of the longer chain, and else to the later one. The
  /// other can then run beside that chain.
  void claim_epilogues() {
    std::vector<const Node*> contractions;
    std::vector<int> depth(graph_.node_limit());
    for (const Node* node : order_) {
      for (const Value input : node->inputs())
        depth[node->id()] = std::max(depth[node->id()], depth[input.node().id()]);
      const bool contracts = node->is<MatMul>() || node->is<PackedMatMul>() || node->is<Conv>();
      if (!contracts || node->output().type().size() == 0) continue;
      ++depth[node->id()];
      contractions.push_back(node);
    }
    std::ranges::stable_sort(contractions, {}, [&](const Node* node) { return depth[node->id()]; });
    for (const Node* node : contractions | std::views::reverse) {
      claim(contraction_task(*node, in_epilogue_, target_, fast_math_));
    }
    for (const Node* node : order_) {
      if (!node->is<Normalize>()) continue;
      if (auto task = group_norm_task(*node, in_epilogue_, target_, fast_math_)) claim(std::move(*task));
    }
  }

  void claim(Task task) {
    in_epilogue_.insert(task.nodes.begin(), task.nodes.end());
    contractions_.emplace(task.nodes.back(), std::move(task));
  }

  void claim_prologues() {
    const auto is_stored = [&](const Node& node) {
      return contractions_.contains(&node) || homes_.is_erased(node);
    };
    for (auto& [last, task] : contractions_) {
      std::optional<Task> longer =
          task.problem.as<ConvProblem>() ? with_prologue(task, is_stored) : std::nullopt;
      const std::optional<Task> moved = longer ? homes_.moved(*longer) : std::nullopt;
      if (moved && suits_a_solver(moved->problem, target_)) task = std::move(*longer);
    }
  }

  Task task_for(const Node& node) {
    checkpoint("fusing");
    if (const auto contraction = contractions_.find(&node); contraction != contractions_.end()) {
      return std::move(contraction->second);
    }
    if (node.types().size() == 1 && node.output().type().size() == 0 && !node.op().is_control())
      return {.outputs = node.outputs(), .nodes = {&node}};
    if (is_fusible(node)) return region_task(node);
    if (node.is<Attention>()) return attention_task(node, target_, fast_math_).value();
    Task task = plain_task(node, fast_math_);
    for (Value& input : task.inputs) input = dense_operand(input).stored;
    return task;
  }

  Task region_task(const Node& root) {
    std::unordered_set<const Node*> misfits;
    while (true) {
      const Group group = grow_group(root, misfits);
      auto outcome = lower_group(group);
      if (const auto* misfit = std::get_if<Misfit>(&outcome)) {
        misfits.insert(misfit->nodes.begin(), misfit->nodes.end());
        FERRULE_ASSERT(!misfits.contains(&root));
        continue;
      }
      auto& lowered = std::get<Lowered>(outcome);
      Task task = {.problem = {std::move(lowered.region), fast_math_},
                   .inputs = std::move(lowered.inputs),
                   .outputs = {root.output()},
                   .nodes = {group.members.begin(), group.members.end()}};
      std::ranges::sort(task.nodes, {}, [&](const Node* node) { return position(node); });
      for (const Node* node : group.exports) {
        task.outputs.push_back(node->output());
        exported_.insert(node);
      }
      return task;
    }
  }

  /// Visits producers last first, so that all of a node's users have been settled before it is.
  Group grow_group(const Node& root, const std::unordered_set<const Node*>& misfits) const {
    Group group = {.root = &root};
    std::set<size_t> frontier = {position(&root)};
    size_t parts = 0;
    while (!frontier.empty() && group.members.size() < most_members) {
      const Node& node = *order_[frontier.extract(*frontier.rbegin()).value()];
      if (!is_fusible(node) || misfits.contains(&node) || in_epilogue_.contains(&node) ||
          homes_.is_erased(node))
        continue;
      if (!is_view(node) && &node != &root) {
        if (keeps_apart(root, node)) continue;
        if (node.inputs().empty() || (node.is<Concat>() && parts + node.inputs().size() > most_parts))
          continue;
        const std::optional<size_t> use = first_use_outside(group, node);
        // A step before this one could not read what this one stores.
        if (use && *use < position(&root)) continue;
        if (use) group.exports.push_back(&node);
      }
      if (node.is<Concat>()) parts += node.inputs().size();
      if (!is_view(node) || &node == &root) group.members.insert(&node);
      for (const Value input : node.inputs()) frontier.insert(position(&input.node()));
    }
    return group;
  }

  bool keeps_apart(const Node& root, const Node& producer) const {
    const auto reduces = [](const Node& node) { return node.is<Reduce>() || node.is<WindowReduce>(); };
    return !fuses_pointwise_ || (!fuses_reductions_ && (reduces(root) || reduces(producer)));
  }

  /// A position before the root, or else the earliest, at which another step reads the node through any
  /// views.
  std::optional<size_t> first_use_outside(const Group& group, const Node& node) const {
    // A value with many readers is asked about for each of them.
    const size_t reader = first_reader_[node.id()];
    if (reader < position(group.root) && !group.members.contains(order_[reader])) return reader;
    std::optional<size_t> first;
    const auto note = [&](size_t use) { first = std::min(first.value_or(use), use); };
    if (needed_.contains(&node)) note(is_view(node) ? position(&node) : order_.size());
    for (const Node* user : node.output().users()) {
      if (group.members.contains(user)) continue;
      if (!is_view(*user)) {
        note(position(user));
      } else if (const auto use = first_use_outside(group, *user)) {
        note(*use);
      }
    }
    return first;
  }

  const Graph& graph_;
  const Target& target_;
  bool fast_math_;
  bool fuses_pointwise_ = !is_enabled(Setting::DisablePointwiseFusion);
  bool fuses_reductions_ = !is_enabled(Setting::DisableReduceFusion);
  std::vector<const Node*> order_;
  /// By node id: its place in the order, and that of the first node that reads it through any views.
  std::vector<size_t> position_, first_reader_;
  Homes::Contractions contractions_;
  Homes homes_;
  std::unordered_set<const Node*> in_epilogue_, needed_, exported_;
};

}  // namespace

Plan fuse(const Graph& graph, const Target& target, bool fast_math) {
  return Fuser(graph, target, fast_math).plan();
}

bool has_solver(const Node& composite, const Target& target, bool fast_math) {
  if (composite.is<MatMul>() || composite.is<Conv>())
    return suits_a_solver(contraction_task(composite, {}, target, fast_math).problem, target);
  if (composite.is<Attention>()) return attention_task(composite, target, fast_math).has_value();
  if (composite.is<Normalize>()) return group_norm_task(composite, {}, target, fast_math).has_value();
  return (composite.is<Recurrence>() || composite.is<Softmax>() || composite.is<CachedAttention>()) &&
         suits_a_solver(plain_task(composite, fast_math).problem, target);
}

}  // namespace ferrule

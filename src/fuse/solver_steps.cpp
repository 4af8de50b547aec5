#include "fuse/solver_steps.hpp"

#include <algorithm>

#include "base/byte_types.hpp"
#include "base/settings.hpp"
#include "fuse/lowering.hpp"
#include "fuse/views.hpp"
#include "ops/group_norm.hpp"

namespace ferrule {
namespace {

constexpr size_t longest_epilogue = 12, longest_detour = 8;
/// Scaling and rounding to 8 bits take this many nodes more.
constexpr size_t longest_requantization = 12;

using Operands = std::vector<Operand>;

/// The ways to present a node's operands, from all in place to all dense.
std::vector<Operands> operand_choices(const Node& node) {
  std::vector<Operands> choices = {{}};
  for (const Value input : node.inputs()) {
    const Operand dense = dense_operand(input);
    const bool is_table = node.is<PackedMatMul>() && input == node.input(1);
    const std::optional<Operand> strided = is_table ? std::nullopt : strided_operand(input);
    const size_t count = choices.size();
    for (size_t i = 0; i < count; ++i) {
      if (strided && strided->stored != dense.stored) {
        choices.push_back(Operands(choices[i]));
        choices.back().push_back(dense);
        choices[i].push_back(*strided);
      } else {
        choices[i].push_back(dense);
      }
    }
  }
  return choices;
}

Values stored_values(const Operands& operands) {
  Values values;
  for (const Operand& operand : operands) values.push_back(operand.stored);
  return values;
}

/// Adds to `found`, each after its users, the nodes from `node` down to `sink`. False unless all paths lead
/// there, through a few pointwise nodes.
bool find_way_to(const Node* sink, const Node* node, const std::unordered_set<const Node*>& taken,
                 std::vector<const Node*>& found, size_t depth = 1) {
  if (std::ranges::count(found, node) > 0) return true;
  if (depth > longest_detour || found.size() >= longest_detour || taken.contains(node) ||
      !(node->is<Elementwise>() || node->is<Cast>())) {
    return false;
  }
  const auto leads_there = [&](const Node* user) { return find_way_to(sink, user, taken, found, depth + 1); };
  if (node != sink &&
      (node->output().is_graph_output() || !std::ranges::all_of(node->output().users(), leads_there)))
    return false;
  found.push_back(node);
  return true;
}

/// The next nodes, up to one whose result is all that is needed of `x` and of them. A spelled-out activation,
/// such as `x * clamp(x + 3)`, reads `x` more than once.
std::vector<const Node*> next_links(Value x, const std::unordered_set<const Node*>& taken) {
  std::vector<const Node*> users = x.users();
  if (x.is_graph_output() || users.empty() || users.size() > longest_detour) return {};
  if (users.size() == 1 && users[0]->is<Reshape>() && !taken.contains(users[0])) return users;
  const Node* sink = users[0];
  for (size_t step = 0; step < longest_detour && (sink->is<Elementwise>() || sink->is<Cast>()); ++step) {
    std::vector<const Node*> found;
    if (std::ranges::all_of(users, [&](const Node* user) { return find_way_to(sink, user, taken, found); }))
      return {found.rbegin(), found.rend()};
    if (sink->output().users().empty()) break;
    sink = sink->output().users()[0];
  }
  return {};
}

/// Whether only the last node's result is read by others.
bool is_closed(std::span<const Node* const> nodes) {
  const auto is_inside = [&](const Node* user) { return std::ranges::count(nodes, user) > 0; };
  return std::ranges::all_of(nodes.first(nodes.size() - 1), [&](const Node* node) {
    return std::ranges::all_of(node->output().users(), is_inside);
  });
}

/// The contraction, then the pointwise nodes that alone consume it.
std::vector<const Node*> pointwise_chain(const Node& contraction,
                                         const std::unordered_set<const Node*>& taken) {
  std::vector<const Node*> chain = {&contraction};
  if (is_enabled(Setting::DisablePointwiseFusion)) return chain;
  const bool is_quantized = is_quantized_operand(contraction.input(0).dtype());
  while (chain.size() <= longest_epilogue + (is_quantized ? longest_requantization : 0)) {
    const std::vector<const Node*> next = next_links(chain.back()->output(), taken);
    if (next.empty()) break;
    chain.insert(chain.end(), next.begin(), next.end());
  }
  // Whoever reads the result can widen it too, and half as many bytes then pass through memory.
  const auto widens = [](const Node* link) {
    return link->is<Cast>() && bit_width(link->output().dtype()) > bit_width(link->input(0).dtype()) &&
           !link->output().is_graph_output() &&
           std::ranges::all_of(link->output().users(),
                               [](const Node* user) { return is_fusible(*user) && !is_view(*user); });
  };
  if (widens(chain.back())) chain.pop_back();
  return chain;
}

/// The chain's last value is read as two halves, whose own chains meet. Returns all the nodes, in order.
std::optional<std::vector<const Node*>> through_gate(std::vector<const Node*> chain,
                                                     const std::unordered_set<const Node*>& taken) {
  const Value whole = chain.back()->output();
  const std::vector<const Node*> halves = whole.users();
  const auto is_half = [&](const Node* user) {
    return user->is<Slice>() && user->output().dim(-1) * 2 == whole.dim(-1) &&
           user->output().type().size() * 2 == whole.type().size() &&
           user->attrs<Slice>().steps == Ints(whole.rank(), 1);
  };
  if (whole.is_graph_output() || halves.size() != 2 || !std::ranges::all_of(halves, is_half) ||
      whole.dim(-1) != chain.front()->output().dim(-1)) {
    return std::nullopt;
  }
  const std::vector<const Node*> first = pointwise_chain(*halves[0], taken),
                                 second = pointwise_chain(*halves[1], taken);
  const auto meeting = std::ranges::find_first_of(first, second);
  if (meeting == first.end()) return std::nullopt;
  chain.insert(chain.end(), first.begin(), meeting);
  chain.insert(chain.end(), second.begin(), second.end());
  while (chain.back()->is<Reshape>()) chain.pop_back();
  return is_closed(chain) ? std::optional(chain) : std::nullopt;
}

/// If `x` is 8-bit values, widened, shifted and scaled for its one reader: the nodes that do it, last first.
std::vector<const Node*> dequantization_of(Value x, const std::unordered_set<const Node*>& taken) {
  std::vector<const Node*> nodes;
  for (const Fn fn : {Fn::Mul, Fn::Sub}) {
    const auto* op = x.node().op().as<Elementwise>();
    if (op == nullptr || op->fn != fn || !x.node().input(1).producer<Broadcast>()) continue;
    nodes.push_back(&x.node());
    x = x.node().input(0);
  }
  if (!x.producer<Cast>() || !is_quantized_operand(x.node().input(0).dtype())) return {};
  nodes.push_back(&x.node());
  const auto is_free = [&](const Node* node) {
    return node->output().has_one_user() && !taken.contains(node);
  };
  return std::ranges::all_of(nodes, is_free) ? nodes : std::vector<const Node*>();
}

/// So that a quantised residual is read in 8 bits.
std::vector<const Node*> with_dequantizations(std::span<const Node* const> chain,
                                              const std::unordered_set<const Node*>& taken) {
  std::vector<const Node*> all = {chain.front()};
  for (const Node* link : chain.subspan(1)) {
    for (const Value input : link->inputs()) {
      if (std::ranges::count(all, &input.node()) > 0) continue;
      const std::vector<const Node*> nodes = dequantization_of(input, taken);
      all.insert(all.end(), nodes.rbegin(), nodes.rend());
    }
    all.push_back(link);
  }
  return all;
}

Task make_task(const Operands& operands, std::span<const Node* const> chain, const Lowered& epilogue,
               bool fast_math) {
  const Node& contraction = *chain.front();
  Task task = {.problem = {.fast_math = fast_math},
               .inputs = stored_values(operands),
               .outputs = {chain.back()->output()},
               .nodes = {chain.begin(), chain.end()}};
  task.inputs.insert(task.inputs.end(), epilogue.inputs.begin(), epilogue.inputs.end());
  if (contraction.is<Conv>()) {
    task.problem.work =
        ConvProblem{operands[0].view, operands[1].view, View::dense(contraction.output().type()),
                    contraction.attrs<Conv>(), epilogue.region};
  } else if (const auto* packed = contraction.op().as<PackedMatMul>()) {
    const View& a = operands[0].view;
    View weights = View::dense({a.dtype, {a.shape[1], contraction.output().dim(1)}});
    weights.is_constant = operands[1].view.is_constant;
    task.problem.work =
        PackedProblem{{a, weights, epilogue.region}, packed->format, packed->coarse && fast_math};
  } else {
    task.problem.work = MatMulProblem{operands[0].view, operands[1].view, epilogue.region};
  }
  return task;
}

Group group_of(std::span<const Node* const> chain) {
  return {.root = chain.back(), .members = {chain.begin(), chain.end()}};
}

Task make_task(const Operands& operands, std::span<const Node* const> chain, bool fast_math) {
  return make_task(operands, chain, lower_epilogue(group_of(chain), *chain.front()), fast_math);
}

std::optional<Task> gated_task(const Operands& operands, const std::vector<const Node*>& chain,
                               const std::unordered_set<const Node*>& taken, bool fast_math) {
  const auto all = chain.front()->is<Conv>() ? std::nullopt : through_gate(chain, taken);
  const std::optional<Lowered> epilogue =
      all ? lower_gated_epilogue(group_of(*all), *chain.front()) : std::nullopt;
  if (!epilogue) return std::nullopt;
  Task task = make_task(operands, *all, *epilogue, fast_math);
  if (auto* packed = std::get_if<PackedProblem>(&task.problem.work)) {
    packed->is_gated = true;
  } else {
    task.problem.work = GatedProblem{*task.problem.as<MatMulProblem>()};
  }
  return task;
}

/// The lengths at which a chain can end, longest first.
std::vector<size_t> endings_of(const std::vector<const Node*>& chain) {
  std::vector<size_t> lengths;
  for (size_t length = chain.size(); length > 0; --length) {
    // A reshape at the end adds nothing, and readers look through it to the value before.
    if (!chain[length - 1]->is<Reshape>() && is_closed(std::span(chain).first(length)))
      lengths.push_back(length);
  }
  return lengths;
}

/// With one variable for the channels in place of those for the groups and their members.
Region over_channels(Region epilogue, Dim groups, Dim members) {
  if (groups == 1 || members == 1) return epilogue;
  const Dim member = epilogue.outer.back(), group = epilogue.outer.end()[-2];
  const Dim channel = Dim::index(member.index_id() + 1, groups * members);
  const auto merge = [&](Dim& dim) {
    dim = substitute(substitute(dim, group, floor_div(channel, members)), member, mod(channel, members));
  };
  for (Instruction& instruction : epilogue.body) {
    merge(instruction.index);
    std::ranges::for_each(instruction.guards, merge);
  }
  epilogue.outer.pop_back();
  epilogue.outer.back() = channel;
  return epilogue;
}

bool reads_each_pixel_once(const Node& node) {
  if (!node.is<Conv>() || node.attrs<Conv>().groups != 1) return false;
  const Window& window = node.attrs<Conv>().window;
  const Dims none(window.rank(), 0);
  const Value weights = node.input(1);
  return weights.type().size() == weights.dim(0) * weights.dim(-1) && window.pad_before == none &&
         window.pad_after == none;
}

/// The one operand of a pointwise node that is not a constant for each channel.
std::optional<Value> only_tensor_of(const Node& node) {
  if (!node.is<Elementwise>() && !node.is<Cast>()) return std::nullopt;
  Values tensors = node.inputs();
  std::erase_if(tensors, [](Value input) {
    const std::optional<Operand> operand = strided_operand(input);
    return operand && operand->view.is_constant &&
           std::count(operand->view.strides.begin(), operand->view.strides.end() - 1, 0) == input.rank() - 1;
  });
  const bool is_one = !tensors.empty() && std::ranges::count(tensors, tensors[0]) == std::ssize(tensors);
  return is_one ? std::optional(tensors[0]) : std::nullopt;
}

}  // namespace

bool suits_a_solver(const Problem& problem, const Target& target) {
  return std::ranges::any_of(target.solvers_for(problem),
                             [&](const Solver* solver) { return !solver->is_last_resort(problem); });
}

Task contraction_task(const Node& node, const std::unordered_set<const Node*>& taken, const Target& target,
                      bool fast_math) {
  // One row takes as long as its weights take to read, so a GPU's TF32 would round it for nothing.
  const Type& a = node.input(0).type();
  if (node.is<MatMul>() && a.dtype == DType::F32 && a.size() == a.shape.back() && !target.device().is_host())
    fast_math = false;
  const std::vector<const Node*> chain = pointwise_chain(node, taken);
  const auto choices = operand_choices(node);
  for (const auto& operands : choices) {
    if (auto gated = gated_task(operands, chain, taken, fast_math);
        gated && suits_a_solver(gated->problem, target))
      return std::move(*gated);
    for (const size_t length : endings_of(chain)) {
      Task task = make_task(operands, with_dequantizations(std::span(chain).first(length), taken), fast_math);
      if (suits_a_solver(task.problem, target)) return task;
    }
  }
  const auto last =
      std::find_if(chain.rbegin(), chain.rend(), [](const Node* link) { return !link->is<Reshape>(); });
  return make_task(choices.front(), {chain.begin(), last.base()}, fast_math);
}

std::optional<Task> with_prologue(const Task& conv, const std::function<bool(const Node&)>& is_stored) {
  const Value x = conv.nodes.front()->input(0);
  const auto applies_it_too = [&](const Node* user) {
    return reads_each_pixel_once(*user) && user->input(1) != x;
  };
  if (x.dim(-1) == 1 || x.is_graph_output() || !std::ranges::all_of(x.users(), applies_it_too))
    return std::nullopt;
  std::vector<const Node*> chain;
  Value source = x;
  while (!is_stored(source.node())) {
    const std::optional<Value> operand = only_tensor_of(source.node());
    if (!operand || chain.size() == longest_epilogue || (source != x && !source.has_one_user()))
      return std::nullopt;
    chain.insert(chain.begin(), &source.node());
    source = *operand;
  }
  if (chain.empty() || source.dtype() != x.dtype()) return std::nullopt;

  Lowered prologue = lower_prologue({.root = &x.node(), .members = {chain.begin(), chain.end()}},
                                    source.node(), static_cast<int>(conv.inputs.size()));
  Task task = conv;
  task.problem.work = PreparedConvProblem{*conv.problem.as<ConvProblem>(), std::move(prologue.region)};
  task.inputs[0] = source;
  task.inputs.insert(task.inputs.end(), prologue.inputs.begin(), prologue.inputs.end());
  task.nodes.insert(task.nodes.begin(), chain.begin(), chain.end());
  return task;
}

std::optional<Task> group_norm_task(const Node& node, const std::unordered_set<const Node*>& taken,
                                    const Target& target, bool fast_math) {
  const Value x = node.input(0);
  if (!normalizes_groups(node.attrs<Normalize>(), x.rank()) || !x.dim(-1).is_constant() ||
      x.type().size() == 0)
    return std::nullopt;
  const Dim pixels = product({x.shape().begin() + 1, x.shape().end() - 2});
  const View image = View::dense({x.dtype(), {x.dim(0), pixels, x.dim(-2) * x.dim(-1)}});
  const std::vector<const Node*> chain = pointwise_chain(node, taken);
  for (const size_t length : endings_of(chain)) {
    const auto nodes = std::span(chain).first(length);
    Lowered epilogue = lower_epilogue(group_of(nodes), node, 1);
    const GroupNormProblem norm = {image, x.dim(-1).value(), node.attrs<Normalize>().epsilon,
                                   over_channels(std::move(epilogue.region), x.dim(-2), x.dim(-1))};
    epilogue.inputs.insert(epilogue.inputs.begin(), dense_operand(x).stored);
    Task task = {{norm, fast_math}, epilogue.inputs, {nodes.back()->output()}, {nodes.begin(), nodes.end()}};
    if (suits_a_solver(task.problem, target)) return task;
  }
  return std::nullopt;
}

std::optional<Task> attention_task(const Node& node, const Target& target, bool fast_math) {
  for (const auto& operands : operand_choices(node)) {
    AttentionProblem work = {
        operands[0].view, operands[1].view, operands[2].view, {}, node.attrs<Attention>()};
    if (operands.size() > 3) work.bias = operands[3].view;
    Problem problem = {std::move(work), fast_math};
    if (suits_a_solver(problem, target))
      return Task{std::move(problem), stored_values(operands), node.outputs(), {&node}};
  }
  return std::nullopt;
}

}  // namespace ferrule

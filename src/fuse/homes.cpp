#include "fuse/homes.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "fuse/lowering.hpp"
#include "fuse/solver_steps.hpp"
#include "fuse/views.hpp"
#include "region/indexing.hpp"

namespace ferrule {
namespace {

/// Parts start at multiples of this many bytes, so that every access stays as wide as it was.
constexpr int64_t alignment = 16;

bool joins_channels(const Node& node) {
  if (!node.is<Concat>() || node.attrs<Concat>().axis != node.output().rank() - 1) return false;
  const auto is_aligned = [](Value part) {
    const std::optional<int64_t> channels = part.dim(-1).constant();
    return channels > 0 && byte_size(part.dtype(), *channels) % alignment == 0;
  };
  const Type& type = node.output().type();
  return std::ranges::all_of(node.inputs(), is_aligned) && type.size() != 0 &&
         type.size() != type.shape.back();
}

}  // namespace

/// Gives berths to values on trial, and takes them back unless all who read or write them agree.
class Homes::Placer {
 public:
  Placer(Homes& homes, const Contractions& contractions, const Target& target)
      : homes_(homes), contractions_(contractions), target_(target) {
    for (const auto& [last, task] : contractions) {
      for (const Node* node : task.nodes) task_of_.emplace(node, &task);
    }
  }

  void try_to_erase(const Node& concat) {
    added_.clear();
    const bool is_placed =
        share_home(concat) || (place(concat.output(), {concat.output()}) && saves_a_copy());
    if (is_placed && std::ranges::all_of(added_, [&](Value value) { return suits_all(value); })) return;
    for (const Value value : added_) homes_.berths_.erase(value);
  }

 private:
  bool add(Value value, Berth berth) {
    if (!homes_.berths_.emplace(value, berth).second) return false;
    added_.push_back(value);
    return true;
  }

  /// Whether the parts already lie side by side, as the earlier features of a densely connected block do.
  bool share_home(const Node& concat) {
    const auto first = homes_.berths_.find(concat.input(0));
    if (first == homes_.berths_.end()) return false;
    const Berth start = first->second;
    int64_t next = start.first;
    for (const Value part : concat.inputs()) {
      const auto found = homes_.berths_.find(part);
      if (found == homes_.berths_.end() || found->second.home != start.home || found->second.first != next)
        return false;
      next += part.dim(-1).value();
    }
    return add(concat.output(), start);
  }

  bool place(Value value, Berth berth) {
    const Node& node = value.node();
    const bool is_computed = contractions_.contains(&node) || (is_fusible(node) && !is_view(node));
    if (!is_computed || !add(value, berth)) return false;
    if (!node.is<Concat>()) return true;
    return joins_channels(node) && std::ranges::all_of(node.inputs(), [&](Value part) {
             return place(part, {berth.home, std::exchange(berth.first, berth.first + part.dim(-1).value())});
           });
  }

  /// A concat of regions alone is better computed by its reader.
  bool saves_a_copy() const {
    return std::ranges::any_of(added_, [&](Value value) { return contractions_.contains(&value.node()); });
  }

  bool suits(const Task& contraction) const {
    const std::optional<Task> task = homes_.moved(contraction);
    return task && suits_a_solver(task->problem, target_);
  }

  bool suits_readers(Value value) const {
    return !value.is_graph_output() && std::ranges::all_of(value.users(), [&](const Node* user) {
      if (const auto task = task_of_.find(user); task != task_of_.end()) return suits(*task->second);
      return is_view(*user) ? suits_readers(user->output()) : is_fusible(*user);
    });
  }

  bool suits_all(Value value) const {
    if (homes_.berths_.at(value).home == value) return true;
    const auto writer = contractions_.find(&value.node());
    return (writer == contractions_.end() || suits(writer->second)) && suits_readers(value);
  }

  Homes& homes_;
  const Contractions& contractions_;
  const Target& target_;
  std::unordered_map<const Node*, const Task*> task_of_;
  Values added_;
};

Homes::Homes(const std::vector<const Node*>& order, const Contractions& contractions, const Target& target) {
  // A buffer that two segments write would have no one place.
  if (std::ranges::any_of(order, [](const Node* node) { return node->op().is_control(); })) return;
  Placer placer(*this, contractions, target);
  // Last first, so that the widest concat becomes the home.
  for (const Node* node : order | std::views::reverse) {
    if (joins_channels(*node) && !is_erased(*node)) placer.try_to_erase(*node);
  }
}

std::optional<Task> Homes::moved(Task task) const {
  const auto is_moved = [&](Value value) {
    const auto berth = berths_.find(value);
    return berth != berths_.end() && berth->second.home != value;
  };
  if (std::ranges::none_of(task.inputs, is_moved) && std::ranges::none_of(task.outputs, is_moved))
    return task;

  const auto index_in_home = [&](Value value, Dim index) {
    if (!is_moved(value)) return index;
    const auto [home, first] = berths_.at(value);
    return first + index + floor_div(index, value.dim(-1)) * (home.dim(-1) - value.dim(-1));
  };
  const auto move_region = [&](Region& region) {
    for (Instruction& access : region.body) {
      if (access.code == Code::Load) access.index = index_in_home(task.inputs[access.slot], access.index);
      if (access.code == Code::Store) access.index = index_in_home(task.outputs[access.slot], access.index);
    }
  };
  const auto move_view = [&](View& view, Value value) {
    const Dims point = point_in(view.shape);
    return set_strides(view, point, index_in_home(value, view.offset + dot(point, view.strides)));
  };
  const auto move_conv = [&](ConvProblem& conv) {
    move_region(conv.epilogue);
    return move_view(conv.x, task.inputs[0]) && move_view(conv.w, task.inputs[1]) &&
           move_view(conv.y, task.outputs[0]);
  };

  auto& work = task.problem.work;
  if (auto* region = std::get_if<Region>(&work)) {
    move_region(*region);
    *region = simplified(std::move(*region));
  } else if (auto* prepared = std::get_if<PreparedConvProblem>(&work)) {
    move_region(prepared->prologue);
    if (!move_conv(prepared->conv)) return std::nullopt;
  } else if (auto* norm = std::get_if<GroupNormProblem>(&work)) {
    move_region(norm->epilogue);
    if (!move_view(norm->x, task.inputs[0])) return std::nullopt;
  } else if (auto* conv = std::get_if<ConvProblem>(&work); conv == nullptr || !move_conv(*conv)) {
    return std::nullopt;
  }
  for (Values* values : {&task.inputs, &task.outputs}) {
    for (Value& value : *values) value = is_moved(value) ? berths_.at(value).home : value;
  }
  return task;
}

}  // namespace ferrule

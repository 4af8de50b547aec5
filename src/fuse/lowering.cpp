#include "fuse/lowering.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "fuse/views.hpp"
#include "region/indexing.hpp"
#include "region/region_builder.hpp"

namespace ferrule {
namespace {

/// A member read at more points than this, as in a stencil, is stored instead: copies multiply along a chain.
constexpr size_t most_copies = 4;

/// A member read through divisions nested deeper than this is stored instead: the formulas double at each
/// level.
constexpr int deepest_division = 3;

bool divides_deeper_than(Dim index, int depth) {
  return std::ranges::any_of(divisions_of(index), [&](const auto& division) {
    const bool varies = std::ranges::any_of(variables_of(division.first), &Dim::is_index);
    return varies && (depth == 0 || divides_deeper_than(division.first, depth - 1));
  });
}

bool reads_any(const Dims& point, const Dims& variables) {
  return std::ranges::any_of(point, [&](Dim index) {
    return std::ranges::any_of(variables, [&](Dim variable) { return depends_on(index, variable); });
  });
}

bool can_hold(const Dims& guards) {
  return std::ranges::none_of(guards, [](Dim guard) { return known_lt(guard, 0); });
}

Dims joined(Dims first, const Dims& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Throws Misfit.
class Lowering {
 public:
  Lowering(const Group& group, const Node* contraction, bool is_gated = false)
      : group_(group), contraction_(contraction) {
    Dims shape = (contraction != nullptr ? contraction : group.root)->output().shape();
    if (is_gated) shape.back() = floor_div(shape.back(), 2);
    const Dims point = fresh_point(shape);
    if (is_gated) halves_ = {point.back(), point.back() + shape.back()};
    region_.outer = variables_among(point);
    position_ = flatten(point, shape);
  }

  Lowered lower() && {
    const Value root = group_.root->output();
    const int result = value_at(root, unflatten(position_, root.shape()), {});
    if (contraction_ == nullptr) refuse_recomputation();  // An epilogue is pointwise.
    for (size_t i = 0; i < group_.exports.size(); ++i)
      store_export(*group_.exports[i], static_cast<int>(i) + 1);
    builder_.store(root.dtype(), 0, position_, result);
    region_.body = builder_.take_body();
    return {std::move(region_), std::move(inputs_)};
  }

 private:
  struct Evaluation {
    Dims point, guards;
    int result;
  };

  Dims fresh_point(const Dims& shape) {
    return point_in(shape, std::exchange(next_id_, next_id_ + static_cast<int>(shape.size())));
  }

  /// Where the guards do not all hold, the point may be out of range and the value is arbitrary.
  int value_at(Value value, const Dims& point, const Dims& guards) {
    const Node& node = value.node();
    if (value.type().size() == 0) return builder_.literal(value.dtype(), 0);
    if (&node == contraction_) {
      const int half =
          halves_.empty() ? 0 : static_cast<int>(std::ranges::find(halves_, point.back()) - halves_.begin());
      if (half == 2) throw Misfit{{&node}};
      return builder_.add({.code = Code::Result, .dtype = widened(value.dtype()), .slot = half});
    }
    if (is_view(node)) return value_at(node.input(0), point_behind(node, point), guards);
    if (node.is<Iota>()) return builder_.index(point[0]);
    if (node.is<DimValue>()) return builder_.index(node.attrs<DimValue>().value);
    if (node.is<Constant>() && value.type().size() == 1)
      return builder_.literal(node.attrs<Constant>().value.load());
    if (!group_.members.contains(&node)) return load(value, point, guards);

    for (const Evaluation& earlier : evaluations_[&node]) {
      if (earlier.point == point && earlier.guards == guards) return earlier.result;
    }
    const auto is_tangled = [](Dim index) { return divides_deeper_than(index, deepest_division); };
    if (evaluations_[&node].size() == most_copies) throw Misfit{{&node}};
    const bool can_be_stored = contraction_ == nullptr && &node != group_.root;
    if (can_be_stored && std::ranges::any_of(point, is_tangled)) throw Misfit{{&node}};
    const int result = compute(node, point, guards);
    evaluations_[&node].push_back({point, guards, result});
    computed_.push_back(&node);
    return result;
  }

  int load(Value value, const Dims& point, const Dims& guards) {
    if (std::ranges::count(inputs_, value) == 0) inputs_.push_back(value);
    const auto slot =
        (contraction_ != nullptr ? 2 : 0) + (std::ranges::find(inputs_, value) - inputs_.begin());
    return builder_.load(value.dtype(), static_cast<int>(slot), flatten(point, value.shape()), guards);
  }

  int compute(const Node& node, const Dims& point, const Dims& guards) {
    if (node.is<Cast>())
      return builder_.convert(value_at(node.input(0), point, guards), node.attrs<Cast>().to);
    if (node.is<Bitcast>()) {
      const int rounded = builder_.convert(value_at(node.input(0), point, guards), node.input(0).dtype());
      return builder_.add({.code = Code::Bitcast, .dtype = node.output().dtype(), .args = {rounded}});
    }
    if (node.is<Pad>()) return compute_pad(node, point, guards);
    if (node.is<Concat>()) return compute_concat(node, point, guards);
    if (node.is<Gather>()) return compute_gather(node, point, guards);
    if (node.is<Reduce>()) return compute_reduce(node, point, guards);
    if (node.is<WindowReduce>()) return compute_window_reduce(node, point, guards);
    std::vector<int> args;
    for (const Value input : node.inputs()) args.push_back(value_at(input, point, guards));
    return builder_.apply(node.attrs<Elementwise>().fn, std::move(args));
  }

  /// `value` where `bounds` hold, and `outside` elsewhere.
  int bounded(Value value, const Dims& point, const Dims& guards, const Dims& bounds, int outside) {
    if (!can_hold(bounds) || value.type().size() == 0) return outside;
    return builder_.select(bounds, value_at(value, point, joined(guards, bounds)), outside);
  }

  int compute_pad(const Node& node, Dims point, const Dims& guards) {
    const auto& pad = node.attrs<Pad>();
    Dims bounds;
    for (int axis = 0; axis < std::ssize(point); ++axis) {
      if (pad.before[axis] == 0 && pad.after[axis] == 0) continue;
      point[axis] = point[axis] - pad.before[axis];
      require_within(bounds, point[axis], node.input(0).dim(axis));
    }
    return bounded(node.input(0), point, guards, bounds, value_at(node.input(1), {}, guards));
  }

  int compute_concat(const Node& node, Dims point, const Dims& guards) {
    const int64_t axis = node.attrs<Concat>().axis;
    int result = builder_.literal(node.output().dtype(), 0);
    // Of all the parts at once: lowering a wide concat again for each would take quadratic time.
    std::vector<const Node*> misfits;
    for (const Value part : node.inputs()) {
      Dims bounds;
      require_within(bounds, point[axis], part.dim(axis));
      try {
        result = bounded(part, point, guards, bounds, result);
      } catch (const Misfit& misfit) {
        misfits.insert(misfits.end(), misfit.nodes.begin(), misfit.nodes.end());
      }
      point[axis] = point[axis] - part.dim(axis);
    }
    if (!misfits.empty()) throw Misfit{std::move(misfits)};
    return result;
  }

  int compute_gather(const Node& node, const Dims& point, Dims guards) {
    const Value data = node.input(0);
    const auto first = point.begin() + node.attrs<Gather>().axis;
    const Dims among_indices(first, first + node.input(1).rank());
    Dims source(point.begin(), first);
    Dims nonempty;
    for (const Value indices : std::span(node.inputs()).subspan(1)) {
      const Dim size = data.shape()[source.size()];
      source.push_back(lookups_.emplace_back(fresh_point({size})[0]));
      builder_.lookup(source.back(), value_at(indices, among_indices, guards), guards);
      require_within(nonempty, 0, size);
    }
    source.insert(source.end(), first + node.input(1).rank(), point.end());
    return value_at(data, source, joined(std::move(guards), nonempty));
  }

  int compute_reduce(const Node& node, Dims point, const Dims& guards) {
    const auto& reduce = node.attrs<Reduce>();
    Dims sizes;
    for (const int64_t axis : reduce.axes) {
      sizes.push_back(node.input(0).dim(axis));
      point[axis] = 0;
    }
    const Dims taps = point_in_row(node, point, guards, sizes);
    for (size_t i = 0; i < taps.size(); ++i) point[reduce.axes[i]] = taps[i];
    return builder_.reduce(reduce.reduction, value_at(node.input(0), point, guards), product(sizes));
  }

  int compute_window_reduce(const Node& node, const Dims& point, const Dims& guards) {
    const auto& pool = node.attrs<WindowReduce>();
    const Value x = node.input(0);
    const Dims sizes = to_dims(pool.size);
    Dims bounds;
    const Dims source =
        under_window(pool.window, x.shape(), point, point_in_row(node, point, guards, sizes), bounds);
    const int tap = bounded(x, source, guards, bounds, builder_.identity(pool.reduction, x.dtype()));
    return builder_.reduce(pool.reduction, tap, product(sizes));
  }

  /// Lays the axes that `node` reduces along the region's row. The first reduction decides what the row is:
  /// the variables along which its result is broadcast, or new ones if there are none.
  Dims point_in_row(const Node& node, const Dims& point, const Dims& guards, const Dims& sizes) {
    if (product(sizes) == 0 || product(sizes) == 1) return Dims(sizes.size(), 0);
    if (region_.row.empty()) {
      const auto is_broadcast = [&](Dim variable) { return !reads_any(point, {variable}); };
      std::ranges::copy_if(region_.outer, std::back_inserter(region_.row), is_broadcast);
      std::erase_if(region_.outer, is_broadcast);
      if (region_.row.empty()) region_.row = variables_among(fresh_point(sizes));
    }
    const bool once_for_each_row = guards.empty() && !reads_any(point, joined(region_.row, lookups_)) &&
                                   node.output().type().size() == region_.outer_size();
    if (!once_for_each_row || product(sizes) != region_.row_size()) throw Misfit{{&node}};
    return reshaped(region_.row, extents_of(region_.row), sizes);
  }

  /// A costly function behind a broadcast or a window would be computed many times for each of its elements.
  void refuse_recomputation() const {
    for (auto next = computed_.rbegin(); next != computed_.rend(); ++next) {
      const Node& node = **next;
      if (!node.is<Elementwise>() || is_cheap(node.attrs<Elementwise>().fn)) continue;
      Dim points = 0;
      for (const Evaluation& evaluation : evaluations_.at(&node)) {
        points += region_.outer_size() * (reads_any(evaluation.point, region_.row) ? region_.row_size() : 1);
      }
      if (typical(points) > 2 * typical(node.output().type().size())) throw Misfit{{&node}};
    }
  }

  /// An export must have been computed at every one of its points, and at each only once.
  void store_export(const Node& node, int slot) {
    const Value value = node.output();
    const auto covers = [&](Dim offset, const Dims& space) {
      const Dims extents = extents_of(space);
      return offset == flatten(space, extents) && value.type().size() == product(extents);
    };
    for (const Evaluation& evaluation : evaluations_[&node]) {
      const Dim offset = flatten(evaluation.point, value.shape());
      const bool like_root =
          offset == position_ && value.type().size() == group_.root->output().type().size();
      if (evaluation.guards.empty() && (like_root || covers(offset, region_.outer) ||
                                        covers(offset, joined(region_.outer, region_.row)))) {
        return builder_.store(value.dtype(), slot, offset, evaluation.result);
      }
    }
    throw Misfit{{&node}};
  }

  const Group& group_;
  const Node* contraction_;
  Region region_;
  RegionBuilder builder_;
  /// Where the root's point lies in its buffer.
  Dim position_;
  /// The columns of a gated product that its epilogue reads.
  Dims halves_;
  int next_id_ = 0;
  Dims lookups_;
  Values inputs_;
  std::unordered_map<const Node*, std::vector<Evaluation>> evaluations_;
  std::vector<const Node*> computed_;
};

}  // namespace

bool is_fusible(const Node& node) {
  return is_view(node) || node.is<Iota>() || node.is<DimValue>() || node.is<Elementwise>() ||
         node.is<Cast>() || node.is<Bitcast>() || node.is<Pad>() || node.is<Concat>() || node.is<Gather>() ||
         node.is<Reduce>() || node.is<WindowReduce>();
}

std::variant<Lowered, Misfit> lower_group(const Group& group) {
  try {
    Lowered lowered = Lowering(group, nullptr).lower();
    lowered.region = simplified(std::move(lowered.region));
    return lowered;
  } catch (const Misfit& misfit) {
    return misfit;
  }
}

Lowered lower_epilogue(const Group& group, const Node& contraction, int first_slot) {
  Lowered lowered = Lowering(group, &contraction).lower();
  for (Instruction& instruction : lowered.region.body) {
    if (instruction.code == Code::Load) instruction.slot += first_slot - 2;
  }
  return lowered;
}

std::optional<Lowered> lower_gated_epilogue(const Group& group, const Node& product) {
  try {
    return Lowering(group, &product, true).lower();
  } catch (const Misfit&) {
    return std::nullopt;
  }
}

Lowered lower_prologue(const Group& group, const Node& source, int first_slot) {
  Lowered lowered = lower_epilogue(group, source, first_slot);
  Region& region = lowered.region;
  region.outer = {region.outer.back()};
  region.body.back().index = region.outer[0];
  return lowered;
}

}  // namespace ferrule

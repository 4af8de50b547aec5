#include "passes/axes.hpp"

#include <algorithm>
#include <utility>

namespace ferrule {
namespace {

/// Axes on the two sides of a reshape that hold the same elements. Those of size 1 are in no group.
struct AxisGroup {
  Ints from, to;
};

Ints long_axes(const Dims& shape) {
  Ints axes;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (shape[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

/// A group ends wherever the sizes so far have the same product on both sides.
std::optional<std::vector<AxisGroup>> group_axes(const Dims& from, const Dims& to) {
  if (product(from) == 0) return std::nullopt;
  const Ints from_axes = long_axes(from);
  const Ints to_axes = long_axes(to);
  Dims to_products;
  for (int64_t axis : to_axes)
    to_products.push_back(to_products.empty() ? to[axis] : to_products.back() * to[axis]);

  std::vector<AxisGroup> groups;
  Ints pending;
  Dim so_far = 1;
  int64_t taken = 0;
  for (int64_t axis : from_axes) {
    pending.push_back(axis);
    so_far *= from[axis];
    const int64_t last =
        std::find(to_products.begin() + taken, to_products.end(), so_far) - to_products.begin();
    if (last == std::ssize(to_products)) continue;
    groups.push_back({std::exchange(pending, {}), Ints(to_axes.begin() + taken, to_axes.begin() + last + 1)});
    taken = last + 1;
  }
  // Something is left only if the two sizes are equal by a guard.
  const Ints rest(to_axes.begin() + taken, to_axes.end());
  if (pending.empty() != rest.empty()) return std::nullopt;
  if (!rest.empty()) groups.push_back({pending, rest});
  return groups;
}

}  // namespace

std::optional<Dims> reshape_before_broadcast(const Dims& small, const Dims& from, const Dims& to) {
  Dims result(to.size(), 1);
  if (product(small) == 1) return result;
  const auto groups = group_axes(from, to);
  if (!groups) return std::nullopt;
  for (const AxisGroup& group : *groups) {
    const int64_t repeated =
        std::ranges::count_if(group.from, [&](int64_t axis) { return small[axis] == 1; });
    if (repeated == std::ssize(group.from)) continue;
    if (repeated != 0) return std::nullopt;
    for (int64_t axis : group.to) result[axis] = to[axis];
  }
  return result;
}

std::optional<ReshapeThenTranspose> reshape_before_transpose(const Dims& stored, const Ints& perm,
                                                             const Dims& to) {
  auto groups = group_axes(permuted(stored, perm), to);
  if (!groups) return std::nullopt;
  std::ranges::sort(*groups, {}, [&](const AxisGroup& group) { return perm[group.from.front()]; });
  Ints merging = identity_permutation(static_cast<int>(stored.size()));
  std::erase_if(merging, [&](int64_t axis) { return stored[axis] != 1; });
  Ints order;
  for (const AxisGroup& group : *groups) {
    for (int64_t axis : group.from) merging.push_back(perm[axis]);
    order.insert(order.end(), group.to.begin(), group.to.end());
  }
  // An axis of size 1 follows its neighbour, so that the two can merge again after a broadcast.
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    if (to[axis] == 1) order.insert(axis == 0 ? order.begin() : std::ranges::find(order, axis - 1) + 1, axis);
  }
  return ReshapeThenTranspose{merging, permuted(to, order), inverse_permutation(order)};
}

bool moves_only_unit_axes(const Dims& shape, const Ints& perm) {
  Ints moved = perm;
  std::erase_if(moved, [&](int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

}  // namespace ferrule

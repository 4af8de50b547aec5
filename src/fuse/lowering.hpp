// Turns a group of nodes into a region, by asking for the root's value at one symbolic point and following
// that point back through each operator to the loads.
#pragma once

#include <unordered_set>
#include <variant>

#include "ops/ops.hpp"
#include "region/region.hpp"

namespace ferrule {

/// Whether a region can compute this node.
bool is_fusible(const Node& node);

/// Nodes to be computed by one step. Views, iotas and scalar constants are always looked through.
struct Group {
  const Node* root = nullptr;
  std::unordered_set<const Node*> members;
  /// Members, besides the root, that are stored for other steps.
  std::vector<const Node*> exports;
};

struct Lowered {
  Region region;
  /// The values that the region's input slots read.
  Values inputs;
};

/// Members that are better, or can only be, computed by steps of their own.
struct Misfit {
  std::vector<const Node*> nodes;
};

/// The region's outputs are the root and then the exports.
std::variant<Lowered, Misfit> lower_group(const Group& group);

/// The group's members are pointwise work on `contraction`. Its input slots follow the operands'.
Lowered lower_epilogue(const Group& group, const Node& contraction, int first_slot = 2);

/// The same for a GatedProblem, if the members read the product only at one column of each half.
std::optional<Lowered> lower_gated_epilogue(const Group& group, const Node& product);

/// The members are work on each channel of `source`, with constants. Its input slots start at `first_slot`.
Lowered lower_prologue(const Group& group, const Node& source, int first_slot);

}  // namespace ferrule

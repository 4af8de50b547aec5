// Erases concats of channels. Each part is stored where the concat would put it, and whoever reads the part
// reads it there.
#pragma once

#include <unordered_map>

#include "plan/plan_builder.hpp"
#include "tune/solver.hpp"

namespace ferrule {

class Homes {
 public:
  /// By the last node of each one's epilogue.
  using Contractions = std::unordered_map<const Node*, Task>;

  Homes() = default;
  /// Takes the concats that a convolution writes to, where a solver still suits every contraction concerned.
  Homes(const std::vector<const Node*>& order, const Contractions& contractions, const Target& target);

  /// Whether the node is a concat that needs no step.
  bool is_erased(const Node& node) const { return node.is<Concat>() && berths_.contains(node.output()); }

  /// The task as it must be when values lie in their homes. Nothing if its kind of work cannot say so.
  std::optional<Task> moved(Task task) const;

 private:
  /// A value's place: the channels of `home` from `first` on.
  struct Berth {
    Value home;
    int64_t first = 0;
  };
  class Placer;

  std::unordered_map<Value, Berth> berths_;
};

}  // namespace ferrule

// What the user asks for below 16 bits, and what samples showed of the model.
#pragma once

#include <map>
#include <set>

#include "ir/graph.hpp"

namespace ferrule {

/// It speaks of the model's own nodes and never of a rewritten graph, so it outlasts any change of passes.
struct Calibration {
  /// The values to keep apart. Those beyond saturate. It includes 0.
  struct Range {
    float low = 0, high = 0;
    bool operator==(const Range&) const = default;
  };

  /// By the names that `quantizable_operands` gives. A contraction with no entry stays as it is.
  std::map<std::string, Range> ranges;
  /// The nodes that stay in 32 bits when the others are narrowed.
  std::set<std::string> wide;

  bool operator==(const Calibration&) const = default;
};

struct LowPrecision {
  /// I8 or F8E4M3FN: the type of both operands of each calibrated contraction.
  std::optional<DType> contractions = std::nullopt;
  /// I4 or I8: the type in which the weights of the other matrix products are kept.
  std::optional<DType> weights = std::nullopt;
  /// How many of those weights, along the summed axis, share a scale.
  int64_t group_size = 32;

  bool operator==(const LowPrecision&) const = default;
};

/// For each contraction of an imported graph that could take 8 bits, the operand that is no weight. Its name
/// is the node's, made unique. One value may stand under several names. A shortcut's result, which is stored
/// before it is added, is among them too, as "NAME#result".
std::vector<Port> quantizable_operands(const Graph& graph);

}  // namespace ferrule

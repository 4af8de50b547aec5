#pragma once

#include "api/calibration/host_runner.hpp"
#include "passes/narrow.hpp"

namespace ferrule {

/// Finds the nodes that cannot do with a 16-bit type: those that read or write a value near the end of its
/// range, and then as few more as bring each sample's outputs within a bound of the float model's.
class WideNodeFinder {
 public:
  WideNodeFinder(const HostRunner& runner, DType narrow)
      : exact_(runner), narrowed_(runner), narrow_(narrow) {}

  /// The imported graph for the samples that follow.
  void prepare(const Graph& graph);
  void examine(const Tensors& inputs);
  /// Logs each of them too, with its reason.
  std::set<std::string> report() const;

 private:
  using Names = std::set<std::string>;

  Names wide() const;
  void note_overflows();
  bool is_accurate(const Names& wide, const Tensors& inputs, const Tensors& expected);
  void restore_accuracy(const Tensors& inputs, const Tensors& expected);

  HostRunner exact_, narrowed_;
  DType narrow_;
  /// As the passes hand it to `narrow`: a value that they have removed cannot overflow.
  Graph graph_;
  std::vector<Rounding> roundings_;
  /// The largest finite magnitude so far.
  std::unordered_map<Value, float> peaks_;
  /// What `narrowed_` keeps wide, if it has this graph.
  std::optional<Names> loaded_;

  std::map<std::string, float> overflowing_;
  Names sensitive_;
  /// Even the model with all nodes wide differs from itself, so a search would be in vain.
  bool is_unsteady_ = false;
};

}  // namespace ferrule

#pragma once

#include "api/compile.hpp"

namespace ferrule {

/// Runs one graph after another of a model on the CPU. They share their packed weights, also with the graphs
/// of this runner's copies.
class HostRunner {
 public:
  /// Of the options, the threads and fast math count.
  explicit HostRunner(const CompileOptions& options);

  bool fast_math() const { return options_.fast_math; }
  void load(Graph graph);
  Tensors run(const Tensors& inputs);

 private:
  CompileOptions options_;
  std::shared_ptr<Target> target_;
  std::shared_ptr<ModelCache> cache_;
  /// The weights last only while a program holds them, so the one that ran last stays until the next has.
  std::shared_ptr<Context> loaded_, ran_;
};

}  // namespace ferrule

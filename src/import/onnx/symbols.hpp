#pragma once

#include <set>

#include "ops/builder.hpp"

namespace ferrule::onnx {

/// Names the sizes that a model computes as it runs: n1, n2, ...
class Symbols {
 public:
  /// Some may be assumed to have these values.
  explicit Symbols(Bindings assumed) : assumed_(std::move(assumed)) {}

  /// Keeps the names in an input's shape from being given out.
  void reserve(const Dims& shape);
  Dim fresh(Interval range = {.min = 0});

  /// How many have been given out.
  int count() const { return static_cast<int>(serials_.size()); }
  /// Whether it mentions one of them, not counting the first `skipped`.
  bool is_computed(Dim dim, int skipped = 0) const;
  /// Whether it mentions one that may be negative, and so is a number rather than a size.
  bool is_signed(Dim dim) const;
  /// With the assumed values put in, and guards that check them.
  Dims as_assumed(Builder& b, Dims sizes) const;

 private:
  Bindings assumed_;
  std::set<std::string> reserved_;
  std::map<std::string, int> serials_;
  int last_number_ = 0;
};

}  // namespace ferrule::onnx

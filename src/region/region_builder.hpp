#pragma once

#include "base/tensor.hpp"
#include "region/region.hpp"

namespace ferrule {

/// Writes a region's body. Each call returns the position of its instruction, or of an equal earlier one.
/// Narrow floats are widened where arithmetic needs it, and stay wide until they are converted or stored.
class RegionBuilder {
 public:
  int add(Instruction instruction);
  DType dtype(int at) const { return body_[at].dtype; }

  /// The tensor's first element.
  int literal(const Tensor& value);
  int literal(DType dtype, double value);
  /// The value that leaves a reduction unchanged.
  int identity(ReduceKind kind, DType dtype);
  int index(Dim value);
  int load(DType dtype, int slot, Dim offset, Dims guards);
  int apply(Fn fn, std::vector<int> args);
  int convert(int arg, DType to);
  /// `inside` where all guards hold, and `outside` elsewhere.
  int select(const Dims& guards, int inside, int outside);
  void lookup(Dim variable, int arg, Dims guards);
  /// Over a row of `count` points.
  int reduce(ReduceKind kind, int arg, Dim count);
  void store(DType dtype, int slot, Dim offset, int arg);

  std::vector<Instruction> take_body() { return std::move(body_); }

 private:
  std::vector<Instruction> body_;
};

/// A Literal's value, as a tensor of rank 0.
Tensor literal_value(const Instruction& literal);
Tensor identity_of(ReduceKind kind, DType dtype);

}  // namespace ferrule

#pragma once

#include "ir/signature.hpp"
#include "tune/problem.hpp"

namespace ferrule {

struct Buffer {
  enum class Role { Input, Constant, Temporary, Output };
  Role role = Role::Temporary;
  Type type;
  std::optional<Blob> constant = std::nullopt;
};

struct Step {
  Problem problem;
  /// Positions in `Plan::buffers`.
  std::vector<int> inputs, outputs;
  /// What it computes, for profiles: "conv_add_relu". Made of operator names alone.
  std::string group;
  /// The user's nodes that it covers.
  std::vector<std::string> node_names;
};

/// A graph as a sequence of steps over buffers. Each buffer is written by at most one step.
struct Plan {
  Signature signature;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// The buffer of each input and output of the signature. An output may be an input's or a constant's.
  std::vector<int> inputs, outputs;
};

/// "@3 = conv_add_relu(@2, c0, c1) -> f16[1, 56, 56, 64]".
std::string describe_step(const Plan& plan, size_t step);

}  // namespace ferrule

#pragma once

#include "ir/signature.hpp"
#include "tune/problem.hpp"

namespace ferrule {

struct Buffer {
  enum class Role { Input, Constant, Temporary, Output };
  Role role = Role::Temporary;
  Type type;
  std::optional<Blob> constant = std::nullopt;
  /// The first of the steps that write it, which names it in listings.
  std::optional<size_t> writer = std::nullopt;
};

struct Plan;

struct Step {
  Problem problem;
  /// Positions in `Plan::buffers`.
  std::vector<int> inputs, outputs;
  /// What it computes, for profiles: "conv_add_relu". Made of operator names alone.
  std::string group;
  /// The user's nodes that it covers.
  std::vector<std::string> node_names;
  /// The plans of a control operator's bodies.
  std::vector<Plan> bodies;
  /// It is in one wave with the step before (plan/waves.hpp).
  bool joins_wave = false;

  /// The operator, if this is a step that the host carries out.
  const Op* control() const;
};

/// A graph as a sequence of steps over buffers. Each element of a buffer is written at most once. Control
/// steps divide the others into segments, each of which is bound to sizes and issued as a whole.
struct Plan {
  Signature signature;
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// The buffer of each input and output of the signature. An output may be an input's or a constant's.
  std::vector<int> inputs, outputs;

  bool has_control() const;
  void append(Step step);
};

/// "@3 = conv_add_relu(@2, c0, c1) -> f16[1, 56, 56, 64]". A control step also says what the host does.
std::string describe_step(const Plan& plan, size_t step);
/// Indented lines for the steps of a control step's bodies, and of theirs.
std::string describe_bodies(const Step& step, int depth = 1);

}  // namespace ferrule

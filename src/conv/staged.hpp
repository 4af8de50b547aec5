// A step done as a list of smaller problems, each by the target's own solvers.
#pragma once

#include "tune/solver.hpp"

namespace ferrule::conv {

/// Temporaries may take this many bytes in all.
constexpr int64_t workspace_limit = int64_t{2} << 30;

/// One of the step's two operands, its output, or a temporary, numbered from 0.
enum class Buffer { Input0 = -3, Input1 = -2, Output = -1 };

/// Slots from 2 on are the step's own, so any one stage can hold its epilogue.
struct Stage {
  Problem problem;
  Buffer output = Buffer::Output;
  Buffer input0 = Buffer::Input0, input1 = Buffer::Input1;
};

/// Each of the step's inputs is read by one stage, which may therefore have it packed.
struct Recipe {
  std::vector<Stage> stages = {};
  std::vector<Type> temporaries = {};
  /// Symbols in the stages' offsets. All the stages run for each value in their bounds.
  Dims slices = {};
  /// Leads the launch's `detail`.
  std::string detail = {};
  /// The layout in which the stages expect input 1.
  std::optional<Packing> weights = std::nullopt;

  Buffer add_temporary(Type type);
  /// The one stage that is a matrix product, or null.
  const Problem* product() const;
};

int64_t slice_count(const Dims& symbols);

/// Who does a recipe's product. With no name, it is the best solver that does not decline.
struct ProductChoice {
  std::string solver, configuration;
};

std::unique_ptr<Kernel> make_staged_kernel(Target& target, Recipe recipe, const ProductChoice& choice);

}  // namespace ferrule::conv

// Settles the dimensions that a model leaves open: by the given tensors first, then by the shape flags, then
// by --batch. A range in a flag keeps its dimension symbolic, and then the others choose the size to run
// with.
#pragma once

#include "cli/options.hpp"
#include "import/onnx/onnx.hpp"

namespace ferrule::cli {

using DeclaredInputs = std::vector<onnx::DeclaredInput>;
using NamedTensors = std::map<std::string, Tensor>;

struct SettledShapes {
  /// One for each input whose rank is known.
  std::map<std::string, Dims> shapes;
  /// The size to run with, for each symbol in them.
  Bindings bindings;
  /// What was decided for each open dimension, for the log.
  std::vector<std::string> decisions;
};

/// A mistake about a model's inputs, which `ferrule params` would clear up.
struct InputMismatch : InputError {
  using InputError::InputError;
};

/// The declared type. `source` is what named the input.
const Type& find_input(const DeclaredInputs& inputs, const std::string& name, std::string_view source);

/// With no batch in `flags`, what nothing else settles stays open, a rank included.
SettledShapes settle_shapes(const DeclaredInputs& inputs, const ShapeFlags& flags, const NamedTensors& given);

}  // namespace ferrule::cli

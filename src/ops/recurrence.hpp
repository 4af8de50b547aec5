#pragma once

#include "ops/builder.hpp"

namespace ferrule {

/// The cells as ONNX has them, with its order of gates and its default activations. A GRU resets after its
/// product, as PyTorch's does.
enum class Cell : uint8_t { Rnn, Gru, Lstm };

std::span<const std::string_view> cell_names();

/// A composite that runs a cell of H units forward through time, with states in float or better. It takes
/// inputs[T, B, gates H] that are already projected, weights[gates H, H], the first states [B, states H], and
/// a bias[gates H] for the weights' product. The result is the states after each time, [T, B, states H].
struct Recurrence {
  static const OpKind kind;
  Cell cell = Cell::Rnn;

  int64_t gates() const { return cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1; }
  /// An LSTM's memory comes after its output.
  int64_t states() const { return cell == Cell::Lstm ? 2 : 1; }
  void fields(Fields& f) { f("cell", cell, cell_names()); }
};

Type infer(const Recurrence& op, const Types& inputs);
Value decompose(const Recurrence& op, Builder& b, const Values& inputs);

}  // namespace ferrule

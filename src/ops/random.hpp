#pragma once

#include "ops/ops.hpp"

namespace ferrule {

struct Operands;

/// f64[size], uniform in [0, 1): the numbers of NumPy's `RandomState(seed)`, which ONNX's reference uses too.
/// It alone has state. Each time a program executes it, the seed moves on by `seed_step`, so it is never
/// folded. `evaluate` gives the first draw.
struct Random {
  static const OpKind kind;
  static constexpr uint32_t seed_step = 0x9e3779b9;
  Dim size;
  /// The low 32 bits count.
  int64_t seed = 0;
  void fields(Fields& f) { f("size", size), f("seed", seed); }
};

Type infer(const Random& op, const Types& inputs);
void run_loops(const Random& op, const Operands& at);

}  // namespace ferrule

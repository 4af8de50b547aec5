// The cases that every target must pass, from tests/targets/cases/*.ir. A case is a graph in the text form
// among these lines:
//
//   case NAME              starts a case
//   types f32 tf32 f16     runs it once for each, as $T; f32 by default. `tf32` is f32 with fast math, and
//                          `as_f16` and `as_bf16` are f32 compiled to that precision
//   emulate f32 f16        the types that the emulator runs too: the first by default, or `none`
//   sizes n=3 m=17         one run of the compiled program; there may be several
//   exact                  floats must be equal, not merely close
//   short_inputs           random f32 inputs have no more digits than TF32 keeps
//   fails TEXT             the run must end in a RunError that says this
//   given %x = VALUE       an input with this value; other inputs are random
//   for K in a b: LINE     the line once for each word, as $K
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/dtype.hpp"
#include "sym/dim.hpp"

namespace ferrule {

/// A case in one of its types.
struct Case {
  std::string name;
  /// Without the `given` inputs.
  std::string graph;
  /// The text of each given input's value, by name.
  std::map<std::string, std::string> given;
  std::vector<Bindings> sizes;
  std::optional<std::string> failure;
  DType dtype = DType::F32;
  std::optional<DType> precision;
  bool fast_math = false, is_exact = false, has_short_inputs = false, is_emulated = false;
};

std::vector<Case> read_cases(const std::string& folder);

}  // namespace ferrule

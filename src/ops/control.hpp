// The operators that the host carries out. Only they can give a symbol its value after a run has begun.
#pragma once

#include "ir/graph.hpp"

namespace ferrule {

/// Gives each symbol the value of one element of an i64 operand. One outside its symbol's range is a
/// RunError. The result is empty.
struct ReadSizes {
  static const OpKind kind;
  Dims symbols;
  void fields(Fields& f) { f("symbols", symbols); }
};

/// Runs `then_body` if the condition is not 0, and else `else_body`. The operands are the first one's inputs
/// and then the second one's. Each size of a result is either the same in both bodies, or one of `defines`.
struct If {
  static const OpKind kind;
  Dim condition;
  Body then_body, else_body;
  Types results;
  Dims defines;

  void fields(Fields& f) {
    f("condition", condition), f.body("then", then_body), f.body("else", else_body);
    f.types("results", results), f("defines", defines);
  }
};

/// Runs the body up to `trips` times. The first `carried` operands pass from each run's outputs to the next
/// one's inputs and become the first results; the other operands are the same for every run. The remaining
/// outputs are stacked along a new first axis.
///
/// A carried size that changes is one of `defines`: inside the body it is the current size, and afterwards
/// the last. So is a stacked size that is not known beforehand, which is 0 if the body never runs.
struct Loop {
  static const OpKind kind;
  Dim trips;
  Body body;
  int64_t carried = 0;
  /// The first carried value is a bool[], and the loop ends as soon as it is false.
  bool conditional = false;
  Types results;
  Dims defines;

  void fields(Fields& f) {
    f("trips", trips), f.body("body", body), f("carried", carried), f("conditional", conditional);
    f.types("results", results), f("defines", defines);
  }
};

/// An If's two, a Loop's one, and none for any other operator.
std::vector<Body> bodies_of(const Op& op);

// What the reference and the runtime must do alike.

void define_sizes(const ReadSizes& op, const Ints& values, Bindings& bindings);
/// Binds each size of `declared` that is one of `defines` to its counterpart in `actual`.
void define_sizes(const Dims& defines, const Dims& declared, const Shape& actual, Bindings& bindings);
/// A RunError unless a run's output has the shape of those stacked before it.
void check_stackable(const Shape& earlier, const Shape& next);
/// The shape of a stacked result when the body never ran.
Shape empty_stack(const Loop& op, const Type& result, const Bindings& bindings);

}  // namespace ferrule

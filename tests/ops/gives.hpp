#pragma once

#include "ops/evaluate.hpp"
#include "ops/text.hpp"
#include "support/compare.hpp"

namespace ferrule {

inline Tensor value_of(std::string_view expression) {
  return evaluate(parse_graph(format("output y = {}", expression)), {})[0];
}

/// Both are in the text form.
inline void expect_gives(std::string_view expression, std::string_view expected, double tolerance = 0) {
  EXPECT_TRUE(is_close(value_of(expression), value_of(expected), tolerance)) << expression;
}

}  // namespace ferrule

#pragma once

#include <string>

#include "support/dice.hpp"

namespace ferrule {

struct QuantizedLayer {
  /// A graph in the text form.
  std::string text;
  bool is_conv;
};

/// A product or a convolution between quantisers, in one of the forms that exporters write. Its scales are
/// powers of two and its sums are short, so that every order of the arithmetic gives the same bits. The
/// channels of a group are a multiple of `channel_multiple`.
QuantizedLayer random_quantized_layer(Dice& dice, int64_t channel_multiple = 1);

}  // namespace ferrule

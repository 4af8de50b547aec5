#pragma once

#include "base/format.hpp"

namespace ferrule {

/// Random weights as a quantised model has them, in the graph's text form.
struct CodedMatrix {
  int64_t depth = 96, columns = 100, group = 32;
  /// Types. There are no zeros if theirs is empty.
  std::string_view dtype = "f32", codes = "u4", scales = "f32", zeros = "u4";
  bool coarse = false;
  int seed = 1;

  /// An expression of [depth, columns].
  std::string text() const {
    const int64_t groups = (depth + group - 1) / group, padded = groups * group;
    const bool has_nibbles = codes.ends_with('4'), is_signed = codes.starts_with('i');
    const int64_t count = has_nibbles ? 16 : 256, low = is_signed ? -count / 2 : 0;
    const auto cut = [&](const std::string& all) {
      return format("slice[sizes=[{}, {}]]({})", columns, depth, all);
    };
    const auto spread = [&](std::string_view type, int offset, const std::string& range) {
      return cut(
          format("reshape[[{0}, {1}]](broadcast[[{0}, {2}, {3}]]({4}[{0}, {2}, 1]{{random {5} in [{6}]}}))",
                 columns, padded, groups, group, type, seed + offset, range));
    };
    const std::string all_codes = format("{}, {}", low, low + count - 1);
    std::string operands =
        cut(has_nibbles
                ? format("unpack[{}](u8[{}, {}]{{random {} in [0, 255]}})", codes, columns, padded / 2, seed)
                : format("{}[{}, {}]{{random {} in [{}]}}", codes, columns, padded, seed, all_codes));
    operands += ", " + spread(scales, 100, has_nibbles ? "0.01, 0.05" : "0.001, 0.003");
    if (!zeros.empty()) operands += ", " + spread(zeros, 200, all_codes);
    return format("transpose[[1, 0]](dequantize[{}, {}]({}))", dtype, coarse, operands);
  }
};

}  // namespace ferrule

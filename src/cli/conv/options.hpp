#pragma once

#include <array>
#include <map>
#include <string>

#include "base/dtype.hpp"

namespace ferrule::cli {

struct ConvAxis {
  int64_t size = 32, filter = 3, stride = 1, pad = 0, dilation = 1, output_pad = 0;
};

enum class PadMode { Default, Same, Valid };

/// The tensors as the command line names them. A transposed convolution's input is its problem's `y`.
enum class Operand { Input, Weights, Output, Bias };

/// What an MIOpenDriver line says. The defaults are its own.
struct ConvOptions {
  DType dtype = DType::F32;
  int rank = 2;
  /// Depth, height and width, of which the last `rank` count.
  std::array<ConvAxis, 3> axes;
  int64_t batch = 100, in_channels = 3, out_channels = 32, groups = 1;
  bool is_transposed = false;
  PadMode pad_mode = PadMode::Default;
  bool has_bias = false;
  /// Those left out are channels first.
  std::map<Operand, std::string> layouts;

  /// 1 forward, 2 backward data, 4 backward weights; 0 for all.
  int direction_mask = 0;
  int64_t iterations = 10;
  bool times = false;
  int wall_clock = 0;
  bool tunes = false;
  std::string solution = "-1";
  bool verifies = true;
  bool dumps = false;
  std::map<Operand, std::string> files;

  std::span<const ConvAxis> spatial_axes() const { return std::span(axes).last(rank); }
};

}  // namespace ferrule::cli

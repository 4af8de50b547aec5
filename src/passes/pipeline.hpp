#pragma once

#include <functional>

#include "passes/low_precision.hpp"

namespace ferrule {

/// Remembers the constants that were folded.
class Folder;
std::shared_ptr<Folder> make_folder();

struct PassOptions {
  /// F16 or BF16: the type to which float work is narrowed.
  std::optional<DType> precision = std::nullopt;
  bool narrow_io = false;
  LowPrecision low_precision = {};
  Calibration calibration = {};
  /// Allows rules that approximate.
  bool fast_math = false;
  /// The multiple of bytes to which a convolution's input channels are padded.
  int channel_alignment = 1;
  /// In which a depthwise convolution is the quickest way to an average pool.
  std::vector<DType> types_pooled_by_convolution = {};
  /// Whether a solver takes this composite whole. By default none does.
  std::function<bool(const Node&)> claims = nullptr;
  /// Graphs that share this share the weights that they fold alike.
  std::shared_ptr<Folder> folder = make_folder();
};

/// Simplifies, raises, lays out and narrows. Afterwards the only composites are those that are claimed.
void optimize(Graph& graph, const PassOptions& options);

std::vector<std::string_view> pass_names();
/// One pass of `optimize`. An unknown name is an InputError.
void run_pass(Graph& graph, std::string_view name, const PassOptions& options = {});

/// Puts a composite's parts in its place. Those that nobody reads stay until dead nodes are removed.
void decompose_node(Graph& graph, const Node& node);

}  // namespace ferrule

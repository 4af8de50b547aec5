#include "cli/saved_options.hpp"

#include <set>

namespace ferrule::cli {
namespace {

void adopt(CompileOptions& flags, const CompileOptions& saved) {
  if (flags.target == TargetKind::Best) flags.target = saved.target;
  if (!flags.precision) flags.precision = saved.precision;
  if (flags.threads == 0) flags.threads = saved.threads;
  LowPrecision& low = flags.low_precision;
  if (!low.contractions) low.contractions = saved.low_precision.contractions;
  if (!low.weights) low.weights = saved.low_precision.weights;
  if (flags.calibration == Calibration()) flags.calibration = saved.calibration;
  flags.narrow_io |= saved.narrow_io;
  flags.fast_math &= saved.fast_math;
  flags.exhaustive_tune |= saved.exhaustive_tune;
}

void adopt(ShapeFlags& flags, const std::vector<Declared>& declared, const std::vector<Declared>& saved) {
  // A dimension that a flag sets on one input holds for the others too.
  std::set<std::string> flagged;
  for (const Declared& input : declared) {
    if (!flags.input_shapes.contains(input.name)) continue;
    for (const Dim size : input.type.shape) flagged.insert(size.is_symbol() ? size.symbol_name() : "");
  }
  for (size_t i = 0; i < declared.size(); ++i) {
    const Dims &open = declared[i].type.shape, &settled = saved[i].type.shape;
    bool needs_whole_shape = saved[i].has_rank && !declared[i].has_rank;
    for (size_t axis = 0; axis < open.size(); ++axis) {
      needs_whole_shape |= open[axis].is_constant() && open[axis] != settled[axis];
      const bool is_batch = flags.batch && axis == 0 && settled[axis].is_constant();
      if (open[axis].is_symbol() && !flagged.contains(open[axis].symbol_name()) && !is_batch &&
          !flags.default_range)
        flags.dim_params.emplace(open[axis].symbol_name(), settled[axis].bounds());
    }
    if (!needs_whole_shape || flags.input_shapes.contains(declared[i].name)) continue;
    for (std::vector<Interval>& shape = flags.input_shapes[declared[i].name]; const Dim size : settled)
      shape.push_back(size.bounds());
  }
}

}  // namespace

void adopt_saved_options(Options& options, const Source& source) {
  if (!source.cache) return;
  adopt(options.compile, source.compile);
  if (!options.has_group_size)
    options.compile.low_precision.group_size = source.compile.low_precision.group_size;
  adopt(options.shapes, source.inputs(), source.inputs(source.import));
  if (!options.shapes.batch) options.shapes.batch = source.batch;
  if (options.tf.outputs.empty()) options.tf.outputs = source.tf.outputs;
  if (!options.tf.channels_first) options.tf.channels_first = source.tf.channels_first;
}

}  // namespace ferrule::cli

#pragma once

#include <map>

#include "api/calibration/histogram.hpp"
#include "api/source.hpp"
#include "cli/conv/options.hpp"

namespace ferrule::cli {

/// Sizes as the flags give them: an interval of one value is a static size.
struct ShapeFlags {
  std::map<std::string, std::vector<Interval>> input_shapes;
  std::map<std::string, Interval> dim_params;
  std::optional<Interval> default_range;
  std::optional<int64_t> batch;
};

/// How a graph or a plan is shown.
enum class Form { Text, Graphviz, Json, Netron };

/// Everything that a command line says.
struct Options {
  /// As it was typed, from the program's name on.
  std::vector<std::string> command_line;
  /// The model, the test folders or the operator.
  std::vector<std::string> operands;
  /// The model, once it is open.
  std::shared_ptr<const Source> source;
  bool builtin_model = false;
  bool force_onnx = false;
  bool force_tf = false;
  bool force_saved = false;
  bool skips_unknown_operators = false;
  tf::GraphOptions tf;
  ShapeFlags shapes;

  int64_t trim = 0;
  int64_t trim_size = 0;
  bool replaces_literals = false;
  bool has_cache_in_place = false;
  std::vector<std::string> passes;
  /// Show the graph or the plan, in this form.
  bool text = false;
  Form form = Form::Text;
  bool brief = false;
  std::string output_file;
  /// The command saves the program in that file, unless text is asked for.
  bool can_save = false;
  bool shipped = false;

  /// Paths by input name. An empty name stands for the model's only input.
  std::map<std::string, std::string> input_files;
  std::map<std::string, int64_t> fills;
  /// For the inputs that have neither a file nor a fill of their own.
  std::optional<int64_t> common_fill;
  std::string output_folder;

  CompileOptions compile;
  bool offload_copy = false;
  bool has_group_size = false;
  std::string calibration_folder;
  std::optional<RangeMethod> range_method;

  int64_t iterations = 100;
  bool detailed = false;
  std::string report_file, trace_file, html_file;
  /// Other sizes of open dimensions, by name, whose binds are timed.
  std::map<std::string, Ints> bind_sizes;

  std::optional<double> rms_tol, atol, rtol;
  bool per_instruction = false;
  bool reduce = false;
  bool bisect = false;
  bool compiles_once = false;
  /// A saved program that stands for the target.
  std::string compiled_model;
  bool reference_in_double = false;
  bool compares_argmax = false;
  bool shows_values = false;

  std::optional<double> budget_ms;
  int64_t shard = 1, shards = 1;
  ConvOptions conv;

  std::vector<std::string> log_files;

  bool edits_graph() const {
    return trim > 0 || trim_size > 0 || replaces_literals || has_cache_in_place || skips_unknown_operators ||
           !passes.empty();
  }
  bool saves_program() const { return can_save && !text && !output_file.empty(); }
};

}  // namespace ferrule::cli

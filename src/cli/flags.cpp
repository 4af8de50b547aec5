#include "cli/flags.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/log.hpp"
#include "base/settings.hpp"
#include "cli/flag_values.hpp"

namespace ferrule::cli {
namespace {

constexpr int64_t max_threads = 1024;

Take set(bool& field, bool value = true) {
  return [&field, value](const Words&) { field = value; };
}

Take tolerance(std::optional<double>& field) {
  return [&field](const Words& words) { field = parse_tolerance(words[0]); };
}

Take path(std::string& field) {
  return [&field](const Words& words) {
    if (words[0].empty()) fail("the path is empty");
    field = words[0];
  };
}

Take append(Words& field) {
  return [&field](const Words& words) { field.insert(field.end(), words.begin(), words.end()); };
}

/// For a flag that asks for what is always done.
void accept(const Words& /*words*/) {}

Take target(CompileOptions& options, TargetKind kind) {
  return [&options, kind](const Words&) {
    if (options.target != TargetKind::Best) fail("only one of --gpu, --cpu and --ref can be given");
    options.target = kind;
  };
}

Take one_of(std::optional<DType>& field, DType dtype, const char* rivals) {
  return [&field, dtype, rivals](const Words&) {
    if (field) fail("only one of {} can be given", rivals);
    field = dtype;
  };
}

RangeMethod parse_range_method(const std::string& word) {
  if (word == "max") return RangeMethod::Max;
  if (word == "percentile") return RangeMethod::Percentile;
  if (word == "mse") return RangeMethod::LeastError;
  fail("{} is not max, percentile or mse", quote(word));
}

Take layout(tf::GraphOptions& options, bool channels_first) {
  return [&options, channels_first](const Words&) {
    if (options.channels_first) fail("only one of --nhwc and --nchw can be given");
    options.channels_first = channels_first;
  };
}

Take fill(Options& options, int64_t value) {
  return [&options, value](const Words& names) {
    for (const std::string& name : names) {
      if (name.empty()) {
        if (options.common_fill.value_or(value) != value) fail("--fill0 fills all inputs already");
        options.common_fill = value;
      } else if (options.fills.try_emplace(name, value).first->second != value) {
        fail("{} is also given to --fill0", quote(name));
      }
    }
  };
}

Take input_files(Options& options) {
  return [&options](const Words& words) {
    for (const std::string& word : words) {
      const size_t equals = word.find('=');
      const std::string name = equals == std::string::npos ? "" : word.substr(0, equals);
      const std::string file = word.substr(equals + 1);
      if (file.empty() || (name.empty() && words.size() > 1)) fail("{} is not NAME=FILE.npy", quote(word));
      if (!options.input_files.emplace(name, file).second) fail("{} is given twice", quote(name));
    }
  };
}

Take saved_arguments(Options& options) {
  return [&options](const Words& words) {
    for (const auto& [name, files] : parse_named_lists(words)) {
      if (files.size() != 1) fail("{} needs one file", quote(name));
      if (!options.input_files.emplace(name, files[0]).second)
        fail("{} is also given to --input", quote(name));
      options.fills.erase(name);
    }
  };
}

Take form(Options& options, Form chosen) {
  return [&options, chosen](const Words&) {
    if (options.text) fail("only one of --text, --graphviz, --json and --netron can be given");
    options.text = true;
    options.form = chosen;
  };
}

/// MIGraphX's accuracy checker writes `@ids 4 128` as `ids:4,128`.
Words without_colon_forms(const Words& words) {
  Words plain;
  for (const std::string& word : words) {
    const size_t colon = word.rfind(':');
    if (word.starts_with('@') || colon == word.npos) {
      plain.push_back(word);
      continue;
    }
    plain.insert(plain.end(), {"@" + word.substr(0, colon), ""});
    for (const char letter : word.substr(colon + 1)) {
      letter == ',' ? plain.emplace_back() : plain.back() += letter;
    }
  }
  return plain;
}

Take static_shapes(ShapeFlags& shapes) {
  return [&shapes](const Words& words) {
    for (const auto& [name, sizes] : parse_named_lists(without_colon_forms(words))) {
      std::vector<Interval>& shape = shapes.input_shapes[name];
      for (const std::string& word : sizes) {
        const int64_t size = parse_integer(word, {.min = 0});
        shape.push_back({size, size});
      }
    }
  };
}

Take dynamic_shapes(ShapeFlags& shapes) {
  return [&shapes](const Words& words) {
    for (const auto& [name, text] : parse_named_lists(words)) {
      if (!shapes.input_shapes.emplace(name, parse_ranges(join(text, " "))).second) {
        fail("{} is also given to --input-dim", quote(name));
      }
    }
  };
}

Take bind_sizes(Options& options) {
  return [&options](const Words& words) {
    for (const auto& [name, sizes] : parse_named_lists(words)) {
      for (const std::string& word : sizes)
        options.bind_sizes[name].push_back(parse_integer(word, {.min = 0}));
    }
  };
}

Take dim_params(ShapeFlags& shapes) {
  return [&shapes](const Words& words) {
    for (const auto& [name, text] : parse_named_lists(words))
      shapes.dim_params[name] = parse_range(join(text, " "));
  };
}

}  // namespace

FlagGroup model_flags(Options& o) {
  return {
      "Model",
      {{"model", "FILE", "An ONNX file, a frozen TensorFlow graph or a saved program", append(o.operands)},
       {"--test", "", "Use a built-in product of a [4, 5] and b [5, 3]", set(o.builtin_model)},
       {"--onnx", "", "Read the file as ONNX whatever its name", set(o.force_onnx)},
       {"--tf", "", "Read the file as a TensorFlow graph", set(o.force_tf)},
       {"--migraphx", "", "", set(o.force_saved)},
       {"--output-names", "NODE...", "TensorFlow: the outputs (the nodes that nothing consumes)",
        append(o.tf.outputs)},
       {"--nhwc", "", "TensorFlow: nodes that state no layout have channels last (the default)",
        layout(o.tf, false)},
       {"--nchw", "", "TensorFlow: they have channels first", layout(o.tf, true)},
       {"--batch", "N", "The size of dimensions left open, and the factor in Rate (1)",
        integer(o.shapes.batch, {.min = 1})},
       {"--input-dim", "@NAME SIZE...", "An input's whole shape", static_shapes(o.shapes)},
       {"--dyn-input-dim", "@NAME SHAPE...", R"(The same with ranges: "[{min:1,max:8},3]")",
        dynamic_shapes(o.shapes)},
       {"--dim-param", "@NAME SIZE...", R"(A named dimension's size, or range: "{min:1,max:8}")",
        dim_params(o.shapes)},
       {"--default-dyn-dim", "RANGE", "The range of every other open dimension",
        [&o](const Words& words) { o.shapes.default_range = parse_range(words[0]); }},
       {"--skip-unknown-operators", "", "ONNX: take their results as further inputs",
        set(o.skips_unknown_operators)},
       {"--debug-symbols", "", "", accept}}};
}

FlagGroup graph_flags(Options& o) {
  return {
      "Graph",
      {{"-t,--trim", "N", "Drop the last N instructions", integer(o.trim, {.min = 0})},
       {"-s,--trim-size", "N", "Keep only the N instructions before the cut",
        integer(o.trim_size, {.min = 0})},
       {"--replace-literals", "", "Turn the constants into inputs", set(o.replaces_literals)},
       {"--cache-in-place", "", "Run a decoder on one token as generation does", set(o.has_cache_in_place)},
       {"-O,--optimize", "", "Simplify after loading",
        [&o](const Words&) { o.passes.emplace_back("simplify"); }},
       {"-p,--apply-pass", "PASS...", "Run these passes after loading", append(o.passes)}}};
}

FlagGroup listing_flags(Options& o) {
  return {
      "Listing",
      {{"--text", "", "Show the graph (read, verify) or the plan as text", form(o, Form::Text)},
       {"-g,--graphviz", "", "Show it in Graphviz's DOT language", form(o, Form::Graphviz)},
       {"--brief", "", "With short labels", set(o.brief)},
       {"--json", "", "Show it as JSON", form(o, Form::Json)},
       {"--netron", "", "Write it as an ONNX file for a viewer", form(o, Form::Netron)},
       {"-o,--output", "FILE", "Write that to a file, or else save the program there", path(o.output_file)},
       {"--binary", "", "", [&o](const Words&) {
          if (!o.saves_program()) fail("it is `ferrule compile -o FILE` that saves a program");
        }}}};
}

FlagGroup input_flags(Options& o) {
  return {
      "Inputs (the others are generated)",
      {{"--input", "NAME=FILE.npy...", "Read inputs from NumPy files", input_files(o)},
       {"--fill0", "[NAME...]", "Fill these inputs, or all, with zeros", fill(o, 0)},
       {"--fill1", "[NAME...]", "The same with ones", fill(o, 1)},
       {"--load-arg", "@NAME FILE...", "Read an input that MIGraphX or NumPy saved", saved_arguments(o)}}};
}

FlagGroup target_flags(Options& o) {
  CompileOptions& c = o.compile;
  const auto precision = [&](DType dtype) { return one_of(c.precision, dtype, "--fp16 and --bf16"); };
  return {
      "Target",
      {{"--gpu", "", "An NVIDIA GPU (the default if there is one)", target(c, TargetKind::Gpu)},
       {"--cpu", "", "The CPU", target(c, TargetKind::Cpu)},
       {"--ref", "", "Plain reference loops", target(c, TargetKind::Ref)},
       {"--threads", "N", "CPU threads (all cores)", integer(c.threads, {0, max_threads})},
       {"--fp16", "", "Compute in fp16", precision(DType::F16)},
       {"--bf16", "", "Compute in bf16", precision(DType::BF16)},
       {"--narrow-io", "", "Give float inputs and outputs that type too", set(c.narrow_io)},
       {"--disable-fast-math", "", "Allow neither TF32 nor approximations", set(c.fast_math, false)},
       {"--exhaustive-tune", "", "Tune each contraction that has not been tuned yet", set(c.exhaustive_tune)},
       {"--enable-offload-copy", "", "Time the copies to and from the device too", set(o.offload_copy)}}};
}

FlagGroup quantization_flags(Options& o) {
  LowPrecision& low = o.compile.low_precision;
  const auto contractions = [&](DType dtype) { return one_of(low.contractions, dtype, "--int8 and --fp8"); };
  const auto weights = [&](DType dtype) {
    return one_of(low.weights, dtype, "--int4-weights and --int8-weights");
  };
  return {"Quantisation",
          {{"--int8", "", "Compute products and convolutions in int8", contractions(DType::I8)},
           {"--fp8", "", "Compute them in fp8 (e4m3)", contractions(DType::F8E4M3FN)},
           {"--int4-weights", "", "Keep the weights of matrix products in 4 bits", weights(DType::I4)},
           {"--int8-weights", "", "Keep them in 8 bits", weights(DType::I8)},
           {"--group-size", "N", "How many of those weights share a scale (32)",
            [&o, &low](const Words& words) {
              low.group_size = checked_group_size(parse_integer(words[0], {.min = 0}));
              o.has_group_size = true;
            }},
           {"--calibration", "FOLDER", "Samples for 8 or 16 bits: a subfolder of NAME.npy files for each",
            path(o.calibration_folder)},
           {"--calibration-method", "NAME", "How ranges are chosen: max, percentile or mse (the default)",
            [&o](const Words& words) { o.range_method = parse_range_method(words[0]); }}}};
}

FlagGroup run_flags(Options& o) {
  return {"Outputs", {{"--save-outputs", "FOLDER", "Write output_0.npy, ... there", path(o.output_folder)}}};
}

FlagGroup timing_flags(Options& o) {
  return {"Timing",
          {{"-n,--iterations", "N", "Timed runs (100)", integer(o.iterations, {1, max_iterations})}}};
}

FlagGroup report_flags(Options& o) {
  return {
      "Timing",
      {{"-d,--detailed", "", "Split the summary by type and operand sizes", set(o.detailed)},
       {"--bind-at", "@NAME SIZE...", "Also time binding these sizes of an open dimension", bind_sizes(o)},
       {"--report", "FILE.json", "Write the report, with every sample", path(o.report_file)},
       {"--html", "FILE.html", "Write it as a page with charts", path(o.html_file)},
       {"--trace", "FILE.json", "Write a timeline for Perfetto", path(o.trace_file)}}};
}

FlagGroup verify_flags(Options& o) {
  return {
      "Comparison",
      {{"--rms-tol", "X", "Bound on the scaled RMS error (0.001; fp16 and TF32 0.01; bf16 0.04)",
        tolerance(o.rms_tol)},
       {"--atol", "X", "Also hold each element to atol + rtol * |reference|", tolerance(o.atol)},
       {"--rtol", "X", "See --atol", tolerance(o.rtol)},
       {"-c,--compiled-model", "FILE", "Check this saved program against the model", path(o.compiled_model)},
       {"--argmax", "", "Compare only where each output is largest", set(o.compares_argmax)},
       {"--ref-use-double", "", "Run the reference in f64", set(o.reference_in_double)},
       {"-i,--per-instruction", "", "Check each instruction alone", set(o.per_instruction)},
       {"-r,--reduce", "", "Check every prefix of the graph", set(o.reduce)},
       {"-b,--bisect", "", "Search for the node at which the error starts", set(o.bisect)}}};
}

FlagGroup test_flags(Options& o) {
  o.compile.fast_math = false;
  return {"Comparison",
          {{"folders", "FOLDER...", "Each holds model.onnx and test_data_set_N/", append(o.operands)},
           {"--atol", "X", "Overrides data.json's (1e-5)", tolerance(o.atol)},
           {"--rtol", "X", "Overrides data.json's (1e-3)", tolerance(o.rtol)},
           {"--compile-once", "", "One program for all data sets, with open sizes left open",
            set(o.compiles_once)},
           {"--fast-math", "", "Allow TF32 and approximations", set(o.compile.fast_math)}}};
}

FlagGroup tune_flags(Options& o) {
  return {
      "Tuning",
      {{"--budget", "TIME", "How long to search: 500ms, 90s, 5m, 1h (60s; no limit with --exhaustive-tune)",
        [&o](const Words& words) { o.budget_ms = parse_milliseconds(words[0]); }},
       {"--shard", "K/N", "Tune only the Kth of N shares of the problems", [&o](const Words& words) {
          const size_t slash = words[0].find('/');
          if (slash == std::string::npos) fail("{} is not a share, like 2/8", quote(words[0]));
          o.shards = parse_integer(words[0].substr(slash + 1), {.min = 1});
          o.shard = parse_integer(words[0].substr(0, slash), {1, o.shards});
        }}}};
}

FlagGroup conv_target_flags(Options& o) {
  o.compile.fast_math = false;
  FlagGroup group = target_flags(o);
  std::erase_if(group.flags, [](const Flag& flag) {
    return flag.names != "--gpu" && flag.names != "--cpu" && flag.names != "--threads";
  });
  group.flags.push_back({"--fast-math", "", "Allow TF32", set(o.compile.fast_math)});
  return group;
}

FlagGroup operator_flags(Options& o) {
  return {"Options", {{"name", "NAME", "Show this operator's default attributes", append(o.operands)}}};
}

FlagGroup list_flags(Options& /*options*/) {
  return {"Options", {{"-l,--list", "", "List them all (the default)", accept}}};
}

FlagGroup log_flags(Options& o) {
  const auto set_level = [](const Words& words) {
    const auto level = parse_log_level(words[0]);
    if (!level) fail("{} is not none, error, warn, info, debug, trace, or 0 to 5", quote(words[0]));
    set_log_level(static_cast<LogLevel>(*level));
  };
  return {"Log",
          {{"--log-level", "LEVEL", "none, error, warn, info (the default), debug or trace", set_level},
           {"--log-file", "FILE...", "Also log to these files", append(o.log_files)}}};
}

void check_combination(const Options& o) {
  if (int{o.force_onnx} + int{o.force_tf} + int{o.force_saved} > 1)
    fail("only one of --onnx, --tf and --migraphx can be given");
  if (o.compile.narrow_io && !o.compile.precision) fail("--narrow-io needs --fp16 or --bf16");
  if (!o.output_file.empty() && !o.text && !o.can_save)
    fail("-o needs --text; it is `ferrule compile` that saves a program");
  if (o.brief && o.form != Form::Graphviz) fail("--brief needs --graphviz");
  if (o.form == Form::Netron && o.output_file.empty() && isatty(STDOUT_FILENO) == 1)
    fail("--netron writes a binary file; name it with -o");
  Words destinations = {o.output_file, o.report_file, o.html_file, o.trace_file};
  std::erase(destinations, "");
  destinations.insert(destinations.end(), o.log_files.begin(), o.log_files.end());
  for (const std::string& path : destinations) {
    if (!path.starts_with("/dev/") && std::ranges::count(destinations, path) > 1)
      fail("{} would be written twice", path);
  }
  // A saved program may replace itself, so `load_model` checks where one goes.
  if (o.saves_program()) std::erase(destinations, o.output_file);
  Words sources = o.operands;
  sources.push_back(o.compiled_model);
  for (const auto& [name, file] : o.input_files) sources.push_back(file);
  for (const std::string& source : sources) {
    for (const std::string& destination : destinations) {
      std::error_code missing;
      if (std::filesystem::equivalent(source, destination, missing)) {
        fail("{} is read by this command, so it will not be overwritten", destination);
      }
    }
  }
}

}  // namespace ferrule::cli

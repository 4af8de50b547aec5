// MIOpenDriver's flags for `conv`, each of which takes a value.
#include "cli/flags.hpp"

#include <algorithm>

#include "base/log.hpp"
#include "cli/flag_values.hpp"

namespace ferrule::cli {
namespace {

constexpr Interval any_size = {1, std::numeric_limits<int32_t>::max()};
constexpr Interval any_step = {1, 1 << 20};
constexpr Interval any_pad = {0, 1 << 20};

struct AxisQuantity {
  /// For depth, height and width.
  std::string_view letters, stem, help;
  int64_t ConvAxis::*field;
  Interval allowed;
};

constexpr AxisQuantity axis_quantities[] = {
    {"!HW", "in", "Input size", &ConvAxis::size, any_size},
    {"@yx", "fil", "Filter size", &ConvAxis::filter, any_size},
    {"#uv", "conv_stride", "Stride", &ConvAxis::stride, any_step},
    {"$pq", "pad", "Padding on each side", &ConvAxis::pad, any_pad},
    {"^lj", "dilation", "Dilation", &ConvAxis::dilation, any_step},
    {"%YX", "trans_output_pad", "Output padding under -m trans", &ConvAxis::output_pad, any_pad},
};

Flag axis_flag(ConvOptions& c, const AxisQuantity& quantity, int axis) {
  constexpr std::array axis_names = {"depth", "height", "width"};
  const std::string name = format("--{}_{}", quantity.stem, axis_names.at(axis)[0]);
  const int64_t usual = ConvAxis().*quantity.field;
  const auto take = [&c, &quantity, axis, name, usual](const Words& words) {
    // Lines from logs often fill in the axes that their convolution lacks, some with zeros.
    const bool is_absent = axis < 3 - c.rank;
    const int64_t value = parse_integer(words[0], is_absent ? Interval{0, any_size.max} : quantity.allowed);
    c.axes.at(axis).*quantity.field = value;
    if (is_absent && value > quantity.allowed.min && value != usual) {
      log(LogLevel::Warning, "{} has no effect with --spatial_dim {}", name, c.rank);
    } else if (quantity.field == &ConvAxis::output_pad && value > 0 && !c.is_transposed) {
      log(LogLevel::Warning, "{} has no effect without -m trans", name);
    }
  };
  return {format("-{},{}", quantity.letters[axis], name), "N",
          format("{}: {} ({})", quantity.help, axis_names.at(axis), usual), take};
}

template <class Field>
Take one_of(Field& field, Words names) {
  return [&field, names = std::move(names)](const Words& words) {
    const auto found = std::ranges::find(names, words[0]);
    if (found == names.end()) fail("{} is not one of {}", quote(words[0]), join(names));
    field = static_cast<Field>(found - names.begin());
  };
}

Take text_for(std::map<Operand, std::string>& texts, Operand operand) {
  return [&texts, operand](const Words& words) {
    if (!words[0].empty()) texts[operand] = words[0];
  };
}

/// For a feature that Ferrule lacks: only the value that turns it off is taken.
Flag only_off(std::string names, std::string off, std::string_view reason) {
  std::string help = format("Only {}: {}", off, reason);
  return {std::move(names), "N", std::move(help), [off = std::move(off), reason](const Words& words) {
            if (words[0] != off) fail("{} is refused, since {}", quote(words[0]), reason);
          }};
}

Flag without_effect(std::string names, std::string value, std::string off, std::string_view reason) {
  std::string name = names.substr(names.find(',') + 1);
  return {std::move(names), std::move(value), format("No effect: {}", reason),
          [name = std::move(name), off = std::move(off), reason](const Words& words) {
            if (words[0] != off) log(LogLevel::Warning, "{} has no effect: {}", name, reason);
          }};
}

}  // namespace

FlagGroup conv_problem_flags(Options& o) {
  ConvOptions& c = o.conv;
  FlagGroup group = {
      "Problem",
      {{"-_,--spatial_dim", "N", "1 (width alone), 2 or 3 (2)", integer(c.rank, {1, 3})},
       {"-n,--batchsize", "N", "Batch size (100)", integer(c.batch, any_size)},
       {"-c,--in_channels", "N", "Input channels (3)", integer(c.in_channels, any_size)},
       {"-k,--out_channels", "N", "Output channels (32)", integer(c.out_channels, any_size)},
       {"-g,--group_count", "N", "Groups (1)", integer(c.groups, any_size)},
       {"-m,--mode", "MODE", "conv (the default) or trans", one_of(c.is_transposed, {"conv", "trans"})},
       {"-z,--pad_mode", "MODE", "default, same or valid", one_of(c.pad_mode, {"default", "same", "valid"})},
       {"-b,--bias", "0|1", "Add a bias, and compute its gradient (0)", integer(c.has_bias, {0, 1})},
       {"-I,--in_layout", "LAYOUT", "NCHW (the default), NHWC, NDHWC, ...",
        text_for(c.layouts, Operand::Input)},
       {"-f,--fil_layout", "LAYOUT", "The same for the filters", text_for(c.layouts, Operand::Weights)},
       {"-O,--out_layout", "LAYOUT", "The same for the output", text_for(c.layouts, Operand::Output)}}};
  // Flags are taken in this order, so the rank and the mode are known by now.
  for (const AxisQuantity& quantity : axis_quantities) {
    for (int axis = 0; axis < 3; ++axis) group.flags.push_back(axis_flag(c, quantity, axis));
  }
  return group;
}

FlagGroup conv_run_flags(Options& o) {
  ConvOptions& c = o.conv;
  return {
      "Run",
      {{"-F,--forw", "MASK", "1 forward, 2 backward data, 4 backward weights; 0 for all (0)",
        integer(c.direction_mask, {0, 7})},
       {"-i,--iter", "N", "Runs (10)", integer(c.iterations, {1, max_iterations})},
       {"-t,--time", "0|1", "Print the solver and its time (0)", integer(c.times, {0, 1})},
       {"-w,--wall", "0|1|2", "With -t 1, the host's times too; 2 warms the libraries first (0)",
        [&c](const Words& words) {
          c.wall_clock = static_cast<int>(parse_integer(words[0], {0, 2}));
          if (c.wall_clock > 0 && !c.times) log(LogLevel::Warning, "--wall has no effect without -t 1");
        }},
       {"-s,--search", "0|1", "Tune: time every configuration (0)", integer(c.tunes, {0, 1})},
       {"-S,--solution", "SOLVER", "Negative: find. 0: immediate mode. Else a solver's id or name (-1)",
        [&c](const Words& words) { c.solution = words[0]; }},
       {"-V,--verify", "0|1", "Check the results (1)", integer(c.verifies, {0, 1})},
       {"-o,--dump_output", "0|1", "Write the tensors to dump_*.bin (0)", integer(c.dumps, {0, 1})},
       {"-d,--in_data", "FILE", "Read the input's raw elements", text_for(c.files, Operand::Input)},
       {"-e,--weights", "FILE", "The same for the filters", text_for(c.files, Operand::Weights)},
       {"-a,--in_bias", "FILE", "The same for the bias", text_for(c.files, Operand::Bias)},
       {"-D,--dout_data", "FILE", "The same for the output's gradient", text_for(c.files, Operand::Output)}}};
}

FlagGroup conv_other_flags(Options& /*options*/) {
  constexpr std::string_view no_fp8 = "Ferrule has no fp8 convolutions yet; it has convfp16 and convint8";
  constexpr std::string_view no_vectors = "Ferrule has no vectorised layouts; NHWC serves their purpose";
  return {
      "MIOpenDriver's other flags",
      {{"-P,--printconv", "N", "No effect, as in MIOpenDriver", [](const Words&) {}},
       without_effect("-C,--verification_cache", "FOLDER", "",
                      "the reference is computed each time, unless -V 0 is given"),
       without_effect("-G,--gpualloc", "0|1", "0", "the data is made on the host; -V 0 leaves out the check"),
       only_off("-r,--pad_val", "0", "Ferrule pads with zeros, which is -r 0"),
       only_off("-Z,--tensor_vect", "0", no_vectors),
       only_off("-L,--vector_length", "1", no_vectors),
       only_off("-U,--in_cast_type", "-1", no_fp8),
       only_off("-R,--wei_cast_type", "-1", no_fp8),
       only_off("-T,--out_cast_type", "-1", no_fp8)}};
}

}  // namespace ferrule::cli

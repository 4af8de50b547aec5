#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "base/activity.hpp"
#include "base/log.hpp"
#include "base/parallel.hpp"
#include "base/settings.hpp"
#include "base/spelling.hpp"
#include "base/stopwatch.hpp"
#include "cli/commands.hpp"
#include "cli/flags.hpp"
#include "cli/model.hpp"
#include "cli/output.hpp"
#include "cli/progress_line.hpp"

namespace ferrule::cli {
namespace {

enum ExitStatus { Success, Failure, WrongCall };

struct Command {
  std::string name, purpose;
  bool (*run)(const Options&);
  std::vector<FlagGroup (*)(Options&)> groups;
  /// For a `conv` command, the type that its name stands for.
  std::optional<DType> conv_type = std::nullopt;

  bool has(FlagGroup (*group)(Options&)) const { return std::ranges::count(groups, group) > 0; }

  std::vector<FlagGroup> flags(Options& options) const {
    std::vector<FlagGroup> all;
    if (conv_type) {
      options.conv.dtype = *conv_type;
    } else {
      all.push_back(refused_flags());
    }
    for (const auto group : groups) all.push_back(group(options));
    all.push_back(log_flags(options));
    return all;
  }
};

std::vector<Command> all_commands() {
  const auto compiling = [](auto... more) {
    return std::vector{model_flags,  graph_flags,        listing_flags, input_flags,
                       target_flags, quantization_flags, more...};
  };
  const std::vector conv = {conv_problem_flags, conv_run_flags, conv_target_flags, conv_other_flags};
  return {
      {"run", "Run a model once and show its outputs", run_command, compiling(run_flags)},
      {"perf", "Time a model and each of its steps", perf_command,
       compiling(run_flags, timing_flags, report_flags)},
      {"time", "Time runs issued back to back", time_command, compiling(run_flags, timing_flags)},
      {"nvtx", "Run once with a profiler's range around each step", nvtx_command, compiling(run_flags)},
      {"verify", "Compare a target with the reference interpreter", verify_command,
       compiling(verify_flags, script_target_flags, script_comparison_flags)},
      {"test",
       "Run folders in ONNX's test-data layout",
       test_command,
       {test_flags, target_flags, quantization_flags, script_target_flags}},
      {"compile", "Compile a model, and show its plan or save it", compile_command, compiling()},
      {"tune", "Search for a model's quickest solvers, and remember them", tune_command,
       compiling(tune_flags)},
      {"explain", "Show each step's solver, and why no other has it", explain_command, compiling()},
      {"conv", "Find, time and verify one fp32 convolution, as MIOpenDriver does", conv_command, conv,
       DType::F32},
      {"convfp16", "The same as conv, in fp16", conv_command, conv, DType::F16},
      {"convbfp16", "The same as conv, in bf16", conv_command, conv, DType::BF16},
      {"convint8", "The same as conv, in int8 and forward only", conv_command, conv, DType::I8},
      {"read", "Show a model as Ferrule's graph", read_command, {model_flags, graph_flags, listing_flags}},
      {"params", "List a model's inputs", params_command, {model_flags, graph_flags}},
      {"onnx", "List the ONNX operators that can be imported", onnx_command, {list_flags}},
      {"tf", "List the TensorFlow operators that can be imported", tf_command, {list_flags}},
      {"op", "List the graph's operators, or show one", op_command, {operator_flags, list_flags}},
      {"db", "List, export, import or clear the tuning database", db_command, {db_flags}},
      {"settings", "List the environment variables", settings_command, {}},
      {"doctor",
       "Check the devices, libraries and caches, and say how to mend them",
       doctor_command,
       {doctor_flags}},
  };
}

void print_help() {
  print(
      "Ferrule compiles and runs ONNX and TensorFlow models.\n\nUsage: ferrule COMMAND [MODEL] "
      "[FLAGS]\n\nCommands:");
  for (const Command& command : all_commands()) print("  {:<11}{}", command.name, command.purpose);
  print("\n`ferrule COMMAND --help` lists a command's flags, and `ferrule --version` shows the version.");
}

Command find_command(const std::string& word) {
  Words names;
  for (const Command& command : all_commands()) {
    if (command.name == word || (command.name == "nvtx" && word == "roctx")) return command;
    names.push_back(command.name);
  }
  if (word == "convfp8" || word == "convbfp8")
    fail("{}: Ferrule has no fp8 convolutions yet; it has convfp16 and convint8", word);
  for (const Flag& flag : refused_flags().flags) {
    if (flag.names == word) parse_words("ferrule", "", {{"", {flag}}}, {word});
  }
  const std::string suggestion = did_you_mean(word, names);
  fail("{} is not a command{}", quote(word),
       suggestion.empty() ? "; the first word is one of " + join(names) : suggestion);
}

/// Both spellings of each flag that the help shows.
Words flag_names(const Command& command) {
  Options unused;
  Words names;
  for (const FlagGroup& group : command.flags(unused)) {
    for (const Flag& flag : group.flags) {
      const size_t comma = flag.names.find(',');
      if (flag.help.empty() || !flag.names.starts_with('-')) continue;
      names.insert(names.end(), {flag.names.substr(0, comma), flag.names.substr(comma + 1)});
    }
  }
  return names;
}

[[noreturn]] void refuse_word(const Command& command, const std::string& word) {
  const std::string see_help = format("; see `ferrule {} --help`", command.name);
  if (!word.starts_with('-')) fail("{} is one word too many{}", quote(word), see_help);
  const std::string flag = word.substr(0, word.find('='));
  Words owners;
  for (const Command& other : all_commands()) {
    // MIOpenDriver uses nearly every letter, for other things than the other commands do.
    if (other.conv_type && (flag.size() == 2 || other.name != "conv")) continue;
    if (std::ranges::count(flag_names(other), flag) > 0) owners.push_back(other.name);
  }
  if (!owners.empty()) fail("{} is not a flag of `{}`, but of {}", flag, command.name, join(owners));
  const std::string suggestion = flag.size() > 2 ? did_you_mean(flag, flag_names(command)) : "";
  fail("{} is not a flag{}", quote(flag), suggestion.empty() ? see_help : suggestion);
}

/// A list flag takes every word after it, and would swallow the model in `--fill1 ids model.onnx`.
void move_model_first(Words& words) {
  const auto model = std::ranges::find_if(words, [](const std::string& word) {
    return word.ends_with(".onnx") || word.ends_with(".pb") || word.ends_with(".ferrule") ||
           word.ends_with(".mxr");
  });
  if (model == words.end() || model == words.begin() || !words[0].starts_with('-')) return;
  const std::string& before = *(model - 1);
  if (!model->starts_with('-') && (!before.starts_with('-') || before == "--fill0" || before == "--fill1"))
    std::rotate(words.begin(), model, model + 1);
}

/// The links to the command, or nothing for any other path.
std::optional<std::string> link_name(const std::string& path) {
  const std::string name = std::filesystem::path(path).filename();
  return name == "MIOpenDriver" || name == "migraphx-driver" ? std::optional(name) : std::nullopt;
}

/// The program's bare name, then its words. A line from a log may be pasted whole after `ferrule`.
Words normalized(Words line) {
  if (line.size() > 1 && link_name(line[1])) line.erase(line.begin());
  if (line.empty()) line.emplace_back();
  line[0] = link_name(line[0]).value_or("ferrule");
  return line;
}

bool carry_out(const Command& command, Options& options) {
  // Whoever calls it by this name should learn which program answers.
  const bool frames_log = options.command_line[0] == "migraphx-driver";
  if (frames_log) {
    log(LogLevel::Info, "Running [ Ferrule Version: {} ]: {}", FERRULE_VERSION,
        one_line(join(options.command_line, " ")));
  }
  check_environment();
  if (command.conv_type || command.has(target_flags)) check_search_settings();
  const Stopwatch watch;
  if (!options.trace_file.empty()) watch_activities();
  const ProgressLine progress(command.name);
  const ThreadLimit threads(options.compile.threads);
  try {
    if (command.has(model_flags)) open_source(options);
    if (command.has(model_flags) && command.has(quantization_flags)) calibrate_model(options);
    const bool passed = command.run(options);
    if (frames_log) log(LogLevel::Info, "Complete in {:.3f} s", watch.milliseconds() / 1000);
    return passed;
  } catch (const InputMismatch& error) {
    const std::string_view message = error.what();
    fail("{}{} {}", message, message.ends_with('?') ? "" : ";", params_hint(options));
  }
}

bool run_line(const Words& line) {
  Words words(line.begin() + 1, line.end());
  set_log_level(
      static_cast<LogLevel>(integer_setting(Setting::LogLevel).value_or(static_cast<int>(LogLevel::Info))));
  if (words.empty() || words[0] == "-h" || words[0] == "--help" || words[0] == "help") {
    print_help();
    return true;
  }
  if (words[0] == "-v" || words[0] == "--version") {
    print("Ferrule Version: {}", FERRULE_VERSION);
    return true;
  }
  const Command command = find_command(words[0]);
  words.erase(words.begin());
  const bool takes_model = command.has(model_flags);
  if (takes_model) move_model_first(words);

  Options options;
  options.command_line = line;
  options.can_save = command.run == compile_command || command.has(run_flags);
  const ParsedWords parsed =
      parse_words("ferrule " + command.name, command.purpose, command.flags(options), words);
  if (!parsed.help.empty()) {
    print_text(parsed.help);
    return true;
  }
  if (!parsed.unrecognised.empty()) refuse_word(command, parsed.unrecognised[0]);
  if (takes_model && options.operands.empty() && !options.builtin_model) {
    fail("no model is given: name an ONNX file or a frozen graph right after the command, or use --test");
  }
  check_combination(options);
  for (const std::string& path : options.log_files) add_log_file(path);
  return carry_out(command, options);
}

ExitStatus report(ExitStatus status, std::string_view message) {
  // Not even --log-level none hides why a command failed.
  if (!logs(LogLevel::Error)) set_log_level(LogLevel::Error);
  write_log(LogLevel::Error, one_line(message));
  return status;
}

ExitStatus run_guarded(const Words& line) {
  // Until the level is settled, a malformed setting must not be read again while it is being reported.
  set_log_level(LogLevel::Info);
  try {
    const bool passed = run_line(normalized(line));
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
      return report(Failure, "cannot write to stdout");
    return passed ? Success : Failure;
  } catch (const InputError& error) {
    return report(WrongCall, error.what());
  } catch (const std::bad_alloc&) {
    return report(Failure, "out of memory");
  } catch (const std::exception& error) {
    return report(Failure, error.what());
  }
}

}  // namespace
}  // namespace ferrule::cli

int main(int argc, char** argv) { return ferrule::cli::run_guarded({argv, argv + argc}); }

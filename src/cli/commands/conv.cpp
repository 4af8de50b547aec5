// MIOpenDriver's `conv`: for each direction, choose a solver, time it and check it.
#include <cstring>

#include "base/activity.hpp"
#include "base/log.hpp"
#include "base/mapped_file.hpp"
#include "base/scanner.hpp"
#include "base/spelling.hpp"
#include "base/stopwatch.hpp"
#include "base/write_file.hpp"
#include "cli/commands.hpp"
#include "cli/conv/bias_gradient.hpp"
#include "cli/conv/report.hpp"
#include "cli/output.hpp"
#include "cli/session.hpp"
#include "tune/expected.hpp"
#include "tune/trial.hpp"

namespace ferrule::cli {
namespace {

/// What the reference may spend on one direction: a few seconds on two cores.
constexpr double check_operations = 4e9;
/// Each takes some 30 bytes while it is checked.
constexpr double most_checked_positions = 1 << 24;

constexpr std::array operand_dumps = {"dump_in.bin", "dump_wei.bin", "dump_dout.bin", "dump_bias.bin"};

std::vector<Direction> directions_of(const ConvOptions& options) {
  const bool is_int8 = options.dtype == DType::I8;
  if (is_int8 && options.direction_mask > 1) fail("--forw: convint8 runs forward only, which is -F 1");
  const int mask = options.direction_mask != 0 ? options.direction_mask : is_int8 ? 1 : 7;
  std::vector<Direction> directions;
  for (int bit = 0; bit < 3; ++bit) {
    if ((mask >> bit & 1) != 0) directions.push_back(static_cast<Direction>(bit));
  }
  return directions;
}

Tensor read_raw(const std::string& path, const View& view) {
  const auto file = MappedFile::open(path);
  const int64_t count = product(view.shape).value(), bytes = byte_size(view.dtype, count);
  if (std::ssize(file->bytes()) != bytes) {
    fail("{}: it has {} bytes, but {} raw {} elements take {}", path, file->bytes().size(), count,
         name_of(view.dtype), bytes);
  }
  Tensor tensor(view.dtype, {count});
  std::memcpy(tensor.data(), file->bytes().data(), bytes);
  return tensor;
}

void write_raw(std::string_view path, const Tensor& tensor) {
  write_file(std::string(path), {{tensor.data<char>(), static_cast<size_t>(tensor.bytes())}});
}

/// -s and -S.
Request request_of(const ConvOptions& options, const Target& target) {
  const Effort searching = options.tunes ? Effort::Tune : Effort::Find;
  Scanner scanner(options.solution);
  const std::optional<int64_t> id = scanner.integer();
  if (id && scanner.at_end() && *id < 0) return {.effort = searching};
  const Effort named = options.tunes ? Effort::Tune : Effort::Immediate;
  if (options.solution == "0") return {.effort = named};
  const ConvSolverEntry* entry = find_conv_solver(options.solution);
  if (entry == nullptr) {
    std::vector<std::string> names;
    for (const ConvSolverEntry& known : conv_solver_table()) names.emplace_back(known.name);
    log(LogLevel::Warning, "--solution: Ferrule has no solver {}, so it will search{}",
        quote(options.solution), did_you_mean(options.solution, names));
    return {.effort = searching};
  }
  for (const auto& solver : target.solvers()) {
    if (solver->name() == entry->name) return {.effort = named, .only = solver.get()};
  }
  fail<RunError>("No suitable algorithm was found: --solution names {}, which the {} target does not have",
                 entry->name, target.name());
}

struct Prepared {
  const Candidate& candidate;
  const Launch& launch;
};

/// The best candidate that does not decline.
Prepared prepare_best(Trial& trial, const Ranking& ranking, const Problem& problem) {
  Ranking left = {.exclusions = ranking.exclusions};
  for (const Candidate& candidate : ranking.candidates) {
    try {
      return {candidate, trial.prepare(*candidate.solver, candidate.configuration)};
    } catch (const Declined& reason) {
      log(LogLevel::Debug, "{} declined: {}", candidate.solver->name(), reason.what());
      left.exclusions.push_back({candidate.solver, reason.what()});
    }
  }
  left.fail_for_lack_of_solver(problem);
}

/// The cost model knows no workspace, so its candidates are built to ask them. Those that decline are left
/// out.
std::vector<Candidate> with_workspaces(const Ranking& ranking, const Problem& problem, Target& target) {
  std::vector<Candidate> usable;
  for (Candidate candidate : ranking.candidates) {
    try {
      if (candidate.basis == Candidate::Basis::Estimate) {
        const std::unique_ptr<Kernel> kernel = candidate.solver->build(problem, candidate.configuration);
        target.finish_builds();
        candidate.workspace_bytes = kernel->bind({})->workspace_bytes();
      }
      usable.push_back(std::move(candidate));
    } catch (const Declined& reason) {
      log(LogLevel::Debug, "{} declined: {}", candidate.solver->name(), reason.what());
    }
  }
  return usable;
}

class Driver {
 public:
  explicit Driver(const Options& options)
      : conv_(options.conv),
        compile_(options.compile),
        layer_(conv_, compile_.fast_math),
        directions_(directions_of(conv_)) {
    if (conv_.files.contains(Operand::Bias) && !conv_.has_bias) fail("--in_bias needs -b 1");
    for (const auto& [operand, path] : conv_.files) data_[operand] = read_raw(path, layer_.view(operand));
    target_ = open_target(compile_.target, compile_.threads);
    if (target_->name() == "cpu") compile_.target = TargetKind::Cpu;
    log(LogLevel::Info, "{}", target_line(*target_));
    request_ = request_of(conv_, *target_);
  }

  bool run() {
    if (conv_.wall_clock == 2) warm_libraries();
    bool passed = true;
    for (const Direction direction : directions_) passed = run(direction) && passed;
    if (conv_.has_bias && directions_.back() != Direction::Forward) passed = run_bias_gradient() && passed;
    if (conv_.dumps) {
      for (const auto& [operand, tensor] : data_)
        write_raw(operand_dumps.at(static_cast<size_t>(operand)), tensor);
    }
    return passed;
  }

 private:
  void warm_libraries() {
    const ConvOptions small = {.dtype = conv_.dtype, .batch = 1, .in_channels = 32};
    const Problem problem = ConvLayer(small, compile_.fast_math).problem(Direction::Forward);
    const Ranking ranking = rank_solvers(problem, *target_, {});
    if (ranking.candidates.empty()) return;
    Trial trial(problem, *target_);
    prepare_best(trial, ranking, problem);
    trial.time(0, 1);
  }

  bool run(Direction direction) {
    const ConvNames& names = names_of(direction);
    const Problem problem = layer_.problem(direction);
    const Stopwatch finding;
    const Ranking ranking = rank_solvers(problem, *target_, request_);
    const double find_ms = finding.milliseconds();
    if (ranking.candidates.empty()) ranking.fail_for_lack_of_solver(problem);
    if (request_.effort == Effort::Immediate)
      print_solutions(names, with_workspaces(ranking, problem, *target_));

    const std::vector<Operand> operands = layer_.inputs(direction);
    Tensors given;
    for (const Operand operand : operands)
      // A dump holds one value of each operand for all directions. Otherwise each draws what suits its check.
      given.push_back(conv_.dumps || conv_.files.contains(operand) ? data_[operand] : Tensor());
    Trial trial(problem, *target_, given);
    for (int slot = 0; slot < std::ssize(operands); ++slot) data_[operands[slot]] = trial.input(slot);

    const Stopwatch preparing;
    const Prepared prepared = prepare_best(trial, ranking, problem);
    const double auxiliary_ms = find_ms + preparing.milliseconds();
    log(LogLevel::Info, "{} find: {:.3f} s, {} timed; chose {} ({})", names.timing, find_ms / 1000,
        ranking.timed, candidate_name(prepared.candidate), name_of(prepared.candidate.basis));
    time(direction, trial, prepared, auxiliary_ms);
    if (conv_.dumps) write_raw(names.dump, trial.output());
    return !conv_.verifies || verify(direction, trial, prepared);
  }

  void time(Direction direction, Trial& trial, const Prepared& prepared, double auxiliary_ms) const {
    const ConvNames& names = names_of(direction);
    log(LogLevel::Debug, "{} Conv. runs: {}, of which {} are timed", names.timing, conv_.iterations,
        timed_runs());
    const Activity activity("timing runs");
    if (conv_.iterations > 1) trial.time(0, 1);
    const Stopwatch running;
    const double ms = trial.time(0, timed_runs());
    const double wall_ms = running.milliseconds() / timed_runs();
    if (!conv_.times) return;
    if (conv_.wall_clock > 0) {
      const Stopwatch querying;
      prepared.launch.workspace_bytes();
      print_wall_clock(names, wall_ms, auxiliary_ms, querying.milliseconds());
    }
    print_solver(names, *prepared.candidate.solver);
    print_kernel_time(names, ms);
    print_stats(layer_, direction, ms);
  }

  bool verify(Direction direction, Trial& trial, const Prepared& prepared) const {
    const ConvNames& names = names_of(direction);
    const double depth = Contraction(layer_.problem(direction)).depth();
    const Trial::Errors errors = trial.check(std::min(check_operations, 2 * depth * most_checked_positions));
    const int64_t size = product(layer_.view(ConvLayer::result(direction)).shape).value();
    if (errors.positions < size) {
      print("{} is checked at a sample of {} of its {} positions", names.verdict, errors.positions, size);
    }
    // TF32 has the ten fraction bits of f16.
    const DType coarsest = prepared.launch.uses_tf32() ? DType::F16 : conv_.dtype;
    const Family family = entry_of(*prepared.candidate.solver).family;
    return print_verdict(names, errors.rms, conv_tolerance(coarsest, direction, family));
  }

  bool run_bias_gradient() {
    const BiasGradient gradient = compute_bias_gradient(data_.at(Operand::Output),
                                                        layer_.view(Operand::Output), compile_, timed_runs());
    if (conv_.times) print_kernel_time(bias_gradient_names, gradient.ms);
    if (conv_.dumps) write_raw(bias_gradient_names.dump, gradient.values);
    const double tolerance = conv_tolerance(conv_.dtype, Direction::Forward, Family::Direct);
    return !conv_.verifies || print_verdict(bias_gradient_names, gradient.error, tolerance);
  }

  /// The first of several is left out of the average.
  int timed_runs() const { return static_cast<int>(std::max<int64_t>(conv_.iterations - 1, 1)); }

  const ConvOptions& conv_;
  CompileOptions compile_;
  ConvLayer layer_;
  std::vector<Direction> directions_;
  /// Flat. The Output is its gradient.
  std::map<Operand, Tensor> data_;
  std::shared_ptr<Target> target_;
  Request request_;
};

}  // namespace

bool conv_command(const Options& options) {
  print("{}", one_line(join(options.command_line, " ")));
  return Driver(options).run();
}

}  // namespace ferrule::cli

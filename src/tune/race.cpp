#include "tune/race.hpp"

#include <algorithm>
#include <cmath>
#include <mutex>

#include "base/activity.hpp"
#include "base/byte_types.hpp"
#include "base/log.hpp"
#include "base/progress.hpp"
#include "base/stopwatch.hpp"
#include "tune/expected.hpp"

namespace ferrule {
namespace {

constexpr double checked_positions = 512;
constexpr double most_checked_operations = 2e8;
/// No configuration makes up for a default that is this far behind another solver.
constexpr double outrun_factor = 3;
/// A call this long is not much changed by losing a time slice.
constexpr double long_call_ms = 100;
constexpr int fewest_turns = 3, most_turns = 9;
constexpr double turns_ms = 200;

/// The largest error of a right output, as a share of its largest value: a few roundings of its coarsest
/// type.
double tolerance_for(const Contraction& contraction, bool uses_tf32) {
  const auto of_type = [&](DType dtype) {
    switch (dtype) {
      case DType::BF16: return 4e-2;
      case DType::F8E4M3FN:
      case DType::F16: return 5e-3;
      case DType::F32: return uses_tf32 ? 5e-3 : 1e-4;
      case DType::F64: return 1e-10;
      default: return 0.0;
    }
  };
  // An operand of 8 bits has as many digits as a bf16.
  const auto* packed = contraction.problem.as<PackedProblem>();
  const DType operand = packed && packed->is_coarse ? DType::BF16 : contraction.operands[0]->dtype;
  double tolerance = std::max(of_type(operand), of_type(contraction.epilogue->body.back().dtype));
  // A float that lies on a tie may round to either code.
  const std::vector<Instruction>& body = contraction.epilogue->body;
  for (const Instruction& step : body) {
    if (step.code == Code::Convert && is_quantized_operand(step.dtype) && is_float(body[step.args[0]].dtype))
      tolerance = std::max(tolerance, is_float(step.dtype) ? 0.125 : 2e-2);
  }
  return tolerance;
}

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

/// So that the first trial compiles all their kernels in one batch.
void build_ahead(const Solver& solver, const std::vector<std::string>& configurations,
                 const Problem& problem) {
  for (const std::string& configuration : configurations) {
    try {
      solver.build(problem, configuration);
    } catch (const Declined&) {
      continue;
    }
  }
}

std::string label(const Solver& solver, const std::string& configuration) {
  return format("{}{}{}", solver.name(), configuration.empty() ? "" : " ", configuration);
}

}  // namespace

bool can_be_raced(const Problem& problem) {
  const Contraction contraction(problem);
  constexpr std::array smooth = {Fn::Add,  Fn::Sub,  Fn::Mul, Fn::Neg,     Fn::Abs,  Fn::Min,  Fn::Max,
                                 Fn::Relu, Fn::Tanh, Fn::Erf, Fn::Sigmoid, Fn::Silu, Fn::Gelu, Fn::GeluTanh};
  const auto is_smooth = [&](const Region* region) {
    return region == nullptr || std::ranges::all_of(region->body, [&](const Instruction& instruction) {
             if (instruction.code == Code::Convert) return is_float(instruction.dtype);
             if (instruction.code != Code::Apply) return true;
             return std::ranges::count(smooth, instruction.fn) > 0 ||
                    (instruction.fn == Fn::Div && region->body[instruction.args[1]].code == Code::Literal);
           });
  };
  return operation_count(problem) > 0 && is_smooth(contraction.epilogue) && is_smooth(contraction.prologue);
}

Race::Race(const Problem& problem, Target& target, const Controls& controls)
    : problem_(problem), target_(target), controls_(controls), trial_(problem, target) {
  if (!controls.trace || !product_in(problem)) return;
  static std::once_flag once;
  std::call_once(once, [&] {
    write_log(LogLevel::Info,
              format("Number of iterations for warmup/cold calls: {}", controls.gemm_cold_calls));
    write_log(LogLevel::Info,
              format("Number of iterations for tuning/hot calls:  {}", controls.gemm_hot_calls));
  });
}

double Race::measure(double rough_ms) {
  checkpoint("tuning");
  constexpr double sample_ms = 4;
  const bool is_product = product_in(problem_) != nullptr;
  int calls =
      is_product ? controls_.gemm_hot_calls : static_cast<int>(std::clamp(sample_ms / rough_ms, 1.0, 20.0));
  int samples = is_product || rough_ms >= long_call_ms ? 1 : 3;
  if (controls_.bundle > 0) calls = controls_.bundle;
  if (controls_.samples > 0) samples = controls_.samples;
  if (controls_.trace && controls_.samples + controls_.bundle > 0)
    write_log(LogLevel::Info, format("  taking {} samples of {} calls", samples, calls));
  // The least of a few samples, since other work on the machine only ever adds time.
  double ms = HUGE_VAL;
  for (int sample = 0; sample < samples; ++sample)
    ms = std::min(ms, trial_.time(is_product ? controls_.gemm_cold_calls : 0, calls));
  return ms;
}

Candidate Race::try_out(const Solver& solver, const std::string& configuration, double best_ms) {
  checkpoint("tuning");
  const Launch& launch = trial_.prepare(solver, configuration);
  const Contraction contraction(problem_);
  const double error =
      trial_.check(std::min(2 * checked_positions * contraction.depth(), most_checked_operations)).worst;
  if (const double bound = tolerance_for(contraction, launch.uses_tf32()); !(error <= bound)) {
    fail<WrongOutput>("its output is wrong: the error is {:.3g}, and {:.3g} is allowed", error, bound);
  }
  Candidate result = {&solver, configuration, 0, Candidate::Basis::Measured, launch.workspace_bytes()};
  if (product_in(problem_)) {
    result.ms = measure(0);
  } else {
    // A call or two are enough to show a slow loser. The check was its warm-up.
    result.ms = trial_.time(0, 1);
    if (result.ms < long_call_ms) result.ms = std::min(result.ms, trial_.time(0, 1));
    if (result.ms <= 1 || result.ms <= best_ms * (controls_.cutoff ? 1.3 : 2)) result.ms = measure(result.ms);
  }
  return result;
}

void Race::time_in_turns(std::span<Candidate> finalists) {
  std::vector<double> firsts;
  std::vector<std::vector<double>> ratios(finalists.size());
  const Stopwatch watch;
  for (int turn = 0; turn < most_turns && (turn < fewest_turns || watch.milliseconds() < turns_ms); ++turn) {
    for (size_t i = 0; i < finalists.size(); ++i) {
      trial_.prepare(*finalists[i].solver, finalists[i].configuration);
      const double ms = measure(finalists[i].ms);
      if (i == 0) firsts.push_back(ms);
      ratios[i].push_back(ms / firsts.back());
    }
  }
  for (size_t i = 0; i < finalists.size(); ++i) {
    finalists[i].ms = median(firsts) * median(ratios[i]);
    if (!controls_.trace) continue;
    write_log(LogLevel::Info,
              format("  {}, in the final: {:g} ms", label(*finalists[i].solver, finalists[i].configuration),
                     finalists[i].ms));
  }
}

Race::Result Race::run(const Solver& solver, const std::vector<std::string>& configurations, double rival_ms,
                       const Limits& limits) {
  Activity activity(format("timing {}", solver.name()), std::ssize(configurations));
  const Stopwatch watch;
  if (!target_.device().is_host()) build_ahead(solver, configurations, problem_);
  const auto is_stopped = [&] { return limits.should_stop && limits.should_stop(); };
  std::vector<Candidate> results;
  std::exception_ptr first_refusal;
  double best_ms = HUGE_VAL;
  int64_t without_gain = 0;
  bool is_complete = true;
  for (const std::string& configuration : configurations) {
    if (!results.empty()) {
      is_complete = !is_stopped();
      const bool is_late =
          limits.milliseconds && watch.milliseconds() >= static_cast<double>(*limits.milliseconds);
      const bool is_outrun = best_ms > outrun_factor * rival_ms;
      if (!is_complete || is_late || is_outrun || without_gain >= limits.patience.value_or(INT64_MAX)) break;
    }
    std::string outcome;
    const auto pass_over = [&](const Error& error, const std::exception_ptr& refusal) {
      if (!first_refusal) first_refusal = refusal;
      outcome = format("not timed: {}", error.what());
    };
    try {
      const double ms = results.emplace_back(try_out(solver, configuration, std::min(best_ms, rival_ms))).ms;
      without_gain = ms < best_ms ? 0 : without_gain + 1;
      best_ms = std::min(best_ms, ms);
      outcome = format("{:g} ms", ms);
    } catch (const Declined& refusal) {
      pass_over(refusal, std::current_exception());
    } catch (const RunError& error) {
      log(LogLevel::Warning, "{} failed, and is passed over: {}", label(solver, configuration), error.what());
      pass_over(error, std::make_exception_ptr(Declined(error.what())));
    }
    activity.advance();
    if (controls_.trace) write_log(LogLevel::Info, format("  {}: {}", label(solver, configuration), outcome));
  }
  if (results.empty()) std::rethrow_exception(first_refusal);

  timed_.insert(timed_.end(), results.begin(), results.end());
  const bool is_beaten = best_ms * winning_margin < results[0].ms;
  return {is_beaten ? *std::ranges::min_element(results, {}, &Candidate::ms) : results[0], is_complete};
}

}  // namespace ferrule

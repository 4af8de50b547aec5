// Every flag, in the groups from which a command picks. A group's flags write to the options it was made for.
#pragma once

#include "cli/command_line.hpp"
#include "cli/options.hpp"

namespace ferrule::cli {

constexpr int64_t max_iterations = 1'000'000;

FlagGroup model_flags(Options& options);
FlagGroup graph_flags(Options& options);
FlagGroup listing_flags(Options& options);
FlagGroup input_flags(Options& options);
FlagGroup target_flags(Options& options);
FlagGroup quantization_flags(Options& options);
FlagGroup run_flags(Options& options);
FlagGroup timing_flags(Options& options);
FlagGroup report_flags(Options& options);
FlagGroup verify_flags(Options& options);
FlagGroup test_flags(Options& options);
FlagGroup tune_flags(Options& options);
FlagGroup conv_problem_flags(Options& options);
FlagGroup conv_run_flags(Options& options);
FlagGroup conv_target_flags(Options& options);
FlagGroup conv_other_flags(Options& options);
FlagGroup operator_flags(Options& options);
FlagGroup list_flags(Options& options);
FlagGroup db_flags(Options& options);
FlagGroup doctor_flags(Options& options);
FlagGroup log_flags(Options& options);
/// How MIGraphX's accuracy scripts spell some of `target_flags` and `verify_flags`. They come after those.
FlagGroup script_target_flags(Options& options);
FlagGroup script_comparison_flags(Options& options);
/// MIGraphX's flags for what Ferrule lacks. Each is an error that says so.
FlagGroup refused_flags();

/// Refuses flags that need another, and a destination that would overwrite one of the command's sources.
void check_combination(const Options& options);

}  // namespace ferrule::cli

// Each command returns whether its checks passed.
#pragma once

#include "cli/options.hpp"

namespace ferrule::cli {

bool read_command(const Options& options);
bool params_command(const Options& options);
bool compile_command(const Options& options);
bool run_command(const Options& options);
bool time_command(const Options& options);
bool perf_command(const Options& options);
bool nvtx_command(const Options& options);
bool verify_command(const Options& options);
bool test_command(const Options& options);
bool tune_command(const Options& options);
bool explain_command(const Options& options);
bool conv_command(const Options& options);
bool op_command(const Options& options);
bool onnx_command(const Options& options);
bool tf_command(const Options& options);
bool settings_command(const Options& options);
bool db_command(const Options& options);
bool doctor_command(const Options& options);

}  // namespace ferrule::cli

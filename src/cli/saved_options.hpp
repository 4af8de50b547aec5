#pragma once

#include "cli/options.hpp"

namespace ferrule::cli {

/// If the model is a saved program, makes its options stand for each flag that is not given.
void adopt_saved_options(Options& options, const Source& source);

}  // namespace ferrule::cli

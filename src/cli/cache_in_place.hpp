#pragma once

#include "cli/model.hpp"

namespace ferrule::cli {

/// For --cache-in-place: a decoder's run on one token, as generation does it. Each past gets room for that
/// token, and the output of the same name is its present.
LoadedModel with_cache_in_place(const LoadedModel& model, const Options& options);

}  // namespace ferrule::cli

// A graph or a plan, in the form that the flags ask for, to the file of -o or else to stdout.
#pragma once

#include "cli/options.hpp"

namespace ferrule::cli {

void show_graph(const Graph& graph, const Options& options);
void show_plan(const Context& context, const Options& options);

}  // namespace ferrule::cli

#include "cli/listing/show.hpp"

#include "api/plan_text.hpp"
#include "cli/listing/listing.hpp"
#include "cli/output.hpp"
#include "ops/text.hpp"

namespace ferrule::cli {
namespace {

std::string in_form(const Listing& listing, const Options& options) {
  if (options.form == Form::Graphviz) return to_dot(listing, options.brief);
  return options.form == Form::Json ? to_json(listing) : to_onnx(listing);
}

}  // namespace

void show_graph(const Graph& graph, const Options& options) {
  emit_text(options.form == Form::Text ? print_graph(graph) : in_form(listing_of(graph), options), options);
}

void show_plan(const Context& context, const Options& options) {
  emit_text(options.form == Form::Text
                ? plan_text(context)
                : in_form(listing_of(context.program().plan(), context.steps()), options),
            options);
}

}  // namespace ferrule::cli

#include <algorithm>

#include "base/spelling.hpp"
#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/output.hpp"

namespace ferrule::cli {
namespace {

/// As the text form spells them: there each scalar function is an operator.
std::vector<std::string> operator_names() {
  std::vector<std::string> names(fn_names().begin(), fn_names().end());
  for (const OpKind* kind : all_ops()) {
    if (kind != &Elementwise::kind) names.emplace_back(kind->name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace

bool op_command(const Options& options) {
  const std::vector<std::string> names = operator_names();
  if (options.operands.empty()) {
    print("{}", join(names, "\n"));
    return true;
  }
  const std::string& name = options.operands[0];
  if (!std::ranges::binary_search(names, name)) {
    const std::string suggestion = did_you_mean(name, names);
    fail("{} is not an operator{}", quote(name),
         suggestion.empty() ? "; `ferrule op --list` lists them" : suggestion);
  }
  const auto kind = std::ranges::find(all_ops(), name, &OpKind::name);
  print("{}:", name);
  print_text(kind == all_ops().end() ? "{}\n" : default_attributes_json(**kind));
  return true;
}

}  // namespace ferrule::cli

#include <algorithm>
#include <numeric>

#include "region/indexing.hpp"
#include "region/region.hpp"
#include "region/region_builder.hpp"

namespace ferrule {
namespace {

/// Visits every offset and guard, but not the variables that Lookups define.
template <class SomeRegion, class Visit>
void for_each_expression(SomeRegion& region, Visit visit) {
  for (auto& instruction : region.body) {
    if (instruction.code != Code::Lookup) visit(instruction.index);
    for (auto& guard : instruction.guards) visit(guard);
  }
}

void substitute_all(Region& region, Dim variable, Dim value) {
  for_each_expression(region, [&](Dim& dim) { dim = substitute(dim, variable, value); });
}

/// Rewrites the variables themselves, wherever they are declared or used.
void rename_variables(Region& region, const std::function<Dim(Dim)>& rename) {
  for_each_expression(region, [&](Dim& dim) { dim = substitute(dim, rename); });
  for (Instruction& instruction : region.body) {
    if (instruction.code == Code::Lookup) instruction.index = substitute(instruction.index, rename);
  }
  for (Dims* space : {&region.outer, &region.row}) {
    std::ranges::transform(*space, space->begin(), rename);
    *space = variables_among(*space);
  }
}

Dims all_variables(const Region& region) {
  Dims variables = region.outer;
  variables.insert(variables.end(), region.row.begin(), region.row.end());
  for (const Instruction& instruction : region.body) {
    if (instruction.code == Code::Lookup && instruction.index.is_index())
      variables.push_back(instruction.index);
  }
  return variables;
}

int unused_id(const Region& region) {
  int id = 0;
  for (const Dim variable : all_variables(region)) id = std::max(id, variable.index_id() + 1);
  return id;
}

std::vector<std::pair<Dim, Dim>> divisions_in(const Region& region) {
  std::vector<std::pair<Dim, Dim>> all;
  for_each_expression(region, [&](Dim dim) {
    for (const auto& division : divisions_of(dim)) {
      if (std::ranges::count(all, division) == 0) all.push_back(division);
    }
  });
  return all;
}

/// After how many steps of `variable` the quotient has grown by a whole number.
std::optional<Dim> period_of(Dim variable, Dim numerator, Dim denominator) {
  const std::optional<Dim> step = linear_coefficient(numerator, variable);
  if (!step || *step == 0) return std::nullopt;
  if (step->is_constant() && denominator.is_constant()) {
    return denominator.value() / std::gcd(step->value(), denominator.value());
  }
  return known_multiple(denominator, *step) ? std::optional(floor_div(denominator, *step)) : std::nullopt;
}

/// Splits one variable of `space` in two, if that leaves fewer divisions.
bool split_a_variable(Region& region, Dims Region::*space) {
  const auto divisions = divisions_in(region);
  for (const auto& [numerator, denominator] : divisions) {
    for (size_t i = 0; i < (region.*space).size(); ++i) {
      const Dim variable = (region.*space)[i];
      const std::optional<Dim> period = period_of(variable, numerator, denominator);
      if (!period || !known_lt(0, *period) || !known_multiple(variable.extent(), *period)) continue;
      const Dims halves = point_in({floor_div(variable.extent(), *period), *period}, unused_id(region));
      if (variables_among(halves).size() != 2) continue;

      Region trial = region;
      substitute_all(trial, variable, halves[0] * *period + halves[1]);
      if (divisions_in(trial).size() >= divisions.size()) continue;
      (trial.*space)[i] = halves[1];
      (trial.*space).insert((trial.*space).begin() + static_cast<ptrdiff_t>(i), halves[0]);
      region = std::move(trial);
      return true;
    }
  }
  return false;
}

/// Merges neighbours that every expression reads as one row-major position.
void merge_variables(Region& region, Dims& space) {
  for (size_t i = space.size(); i-- > 1;) {
    const Dim high = space[i - 1];
    const Dim low = space[i];
    bool together = true;
    for_each_expression(region, [&](Dim dim) {
      const std::optional<Dim> step = linear_coefficient(dim, low);
      together = together && step && linear_coefficient(dim, high) == *step * low.extent();
    });
    if (!together) continue;
    const Dim merged = Dim::index(unused_id(region), high.extent() * low.extent());
    substitute_all(region, high, 0);
    substitute_all(region, low, merged);
    space[i - 1] = merged;
    space.erase(space.begin() + static_cast<ptrdiff_t>(i));
  }
}

/// Rebuilds the body without repeats, or what no Store or Lookup needs.
void tidy_body(Region& region) {
  std::vector<bool> live(region.body.size());
  for (size_t at = region.body.size(); at-- > 0;) {
    const Instruction& instruction = region.body[at];
    if (instruction.code == Code::Store || instruction.code == Code::Lookup) live[at] = true;
    if (!live[at]) continue;
    for (const int arg : instruction.args) live[arg] = true;
  }
  RegionBuilder builder;
  std::vector<int> moved(region.body.size());
  for (size_t at = 0; at < region.body.size(); ++at) {
    if (!live[at]) continue;
    Instruction& instruction = region.body[at];
    for (int& arg : instruction.args) arg = moved[arg];
    std::erase_if(instruction.guards, [](Dim guard) { return known_le(0, guard); });
    moved[at] = builder.add(std::move(instruction));
  }
  region.body = builder.take_body();
}

}  // namespace

Region simplified(Region region) {
  tidy_body(region);
  while (split_a_variable(region, &Region::outer) || split_a_variable(region, &Region::row)) {
  }
  tidy_body(region);
  merge_variables(region, region.outer);
  merge_variables(region, region.row);

  const Dims variables = all_variables(region);
  rename_variables(region, [&](Dim variable) {
    if (!variable.is_index()) return variable;
    const auto position = std::ranges::find(variables, variable) - variables.begin();
    return Dim::index(static_cast<int>(position), variable.extent());
  });
  return region;
}

Region specialized(Region region, const Bindings& bindings) {
  if (!bindings.empty())
    rename_variables(region, [&](Dim variable) { return substitute(variable, bindings); });
  return region;
}

}  // namespace ferrule

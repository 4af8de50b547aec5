#include "conv/regions.hpp"

#include <algorithm>

namespace ferrule::conv {

Dims joined(std::initializer_list<Dims> parts) {
  Dims all;
  for (const Dims& part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

Dim replaced(Dim dim, const Dims& from, const Dims& to) {
  return substitute(dim, [&](Dim variable) {
    const auto found = std::ranges::find(from, variable);
    return found == from.end() ? variable : to[found - from.begin()];
  });
}

DType sum_type(const ConvProblem& problem) {
  return std::ranges::find(problem.epilogue.body, Code::Result, &Instruction::code)->dtype;
}

void add_epilogue(RegionBuilder& builder, const Region& epilogue, const Dims& shape, const Dims& point,
                  int sum) {
  Dims values;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) values.push_back(point[axis]);
  }
  std::vector<int> moved;
  for (Instruction instruction : epilogue.body) {
    for (int& arg : instruction.args) arg = moved[arg];
    instruction.index = replaced(instruction.index, epilogue.outer, values);
    for (Dim& guard : instruction.guards) guard = replaced(guard, epilogue.outer, values);
    moved.push_back(instruction.code == Code::Result ? sum : builder.add(std::move(instruction)));
  }
}

Region in_store_order(Region region) {
  const Dim stored = region.body.back().index;
  std::ranges::stable_sort(region.outer, std::greater(), [&](Dim variable) {
    return typical(linear_coefficient(stored, variable).value_or(0));
  });
  return simplified(std::move(region));
}

Region make_region(RegionBuilder& builder, const Dims& outer, const Dims& row) {
  return in_store_order({variables_among(outer), variables_among(row), builder.take_body()});
}

}  // namespace ferrule::conv

#include "tune/row_access.hpp"

#include <algorithm>
#include <ranges>

namespace ferrule {

std::optional<RowAccess> row_access(const Region& region, const Instruction& access, Dim columns) {
  if (!access.guards.empty()) return std::nullopt;
  RowAccess result = {.slot = access.slot, .dtype = access.dtype, .offset = access.index};
  Dim count = 1;
  for (const Dim variable : region.outer | std::views::reverse) {
    const std::optional<Dim> stride = linear_coefficient(result.offset, variable);
    if (!stride) return std::nullopt;
    result.offset = result.offset - *stride * variable;
    if (columns != 1 && variable == region.outer.back()) {
      if (*stride != 0 && *stride != 1) return std::nullopt;
      result.is_along_row = *stride == 1;
    } else if (*stride == 0) {
      if (count == 1) result.repeats *= variable.extent();
      if (count != 1) result.period = count;
    } else {
      if (count == 1) result.pitch = *stride;
      if (result.period != 0 || *stride != result.pitch * count) return std::nullopt;
      count *= variable.extent();
    }
  }
  if (count == 1) result.repeats = 1;
  if (std::ranges::any_of(variables_of(result.offset + result.pitch), &Dim::is_index)) return std::nullopt;
  return result;
}

}  // namespace ferrule

#include "target/cuda/emit/schedule.hpp"

#include <algorithm>
#include <bit>

namespace ferrule::cuda {
namespace {

/// Above any id of a simplified region.
constexpr int lane_id = 1 << 20;
/// Values of one row that a thread keeps, for each tensor.
constexpr int64_t most_held = 32;

bool is_access(const Instruction& instruction) {
  return instruction.code == Code::Load || instruction.code == Code::Store;
}

/// How many of the accesses inside the row's loop are contiguous along `variable`.
int contiguous_accesses(const Region& region, Dim variable) {
  const std::vector<bool> in_row = region.varies_with(region.row);
  int count = 0;
  for (size_t at = 0; at < region.body.size(); ++at) {
    const Instruction& instruction = region.body[at];
    if (!in_row[at] || !is_access(instruction)) continue;
    count += static_cast<int>(linear_coefficient(instruction.index, variable) == 1);
  }
  return count;
}

int widest_vector(const Region& region, Dim variable) {
  int lanes = 1;
  int limit = 8;
  for (const Instruction& instruction : region.body) {
    if (!is_access(instruction) || !depends_on(instruction.index, variable)) continue;
    const auto bytes = static_cast<int>(byte_size(instruction.dtype));
    lanes = std::max(lanes, 16 / bytes);
    limit = std::min(limit, 32 / bytes);
  }
  lanes = std::min(lanes, limit);
  while (!known_multiple(variable.extent(), lanes)) lanes /= 2;
  return lanes;
}

void vectorize(Schedule& schedule, Dim& variable) {
  const int lanes = widest_vector(schedule.region, variable);
  const Dim scalar = variable;
  variable = Dim::index(scalar.index_id(), floor_div(scalar.extent(), lanes));
  schedule.lane = Dim::index(lane_id, lanes);
  const Dim position = variable * lanes + schedule.lane;
  for (Instruction& instruction : schedule.region.body) {
    instruction.index = substitute(instruction.index, scalar, position);
    for (Dim& guard : instruction.guards) {
      guard = substitute(guard, scalar, position);
      // Flooring keeps the sign, and loses the lane if the boundary falls between vectors.
      const Dim coarse = floor_div(guard, lanes);
      if (depends_on(guard, schedule.lane) && !depends_on(coarse, schedule.lane)) guard = coarse;
    }
  }
}

int power_of_two_from(int64_t count, int limit) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, 1, limit))));
}

}  // namespace

Schedule schedule(const Region& region, const GpuProperties& gpu) {
  Schedule result = {.region = region};
  result.along_row =
      !region.row.empty() && (region.outer.empty() || contiguous_accesses(region, region.row.back()) >
                                                          contiguous_accesses(region, region.outer.back()));
  Dims& space = result.along_row ? result.region.row : result.region.outer;
  if (!space.empty()) vectorize(result, space.back());

  const int64_t rows = typical(result.region.outer_size());
  const int64_t length = typical(result.region.row_size());
  const int64_t most_steps = std::max<int64_t>(most_held / result.lanes(), 1);
  const int64_t to_fill_the_card = int64_t{gpu.multiprocessors} * 256 / std::max<int64_t>(rows, 1);
  if (result.along_row) {
    // At least a warp for coalescing, and enough threads to hold the row; more while the card has room.
    const int64_t wanted = std::max({int64_t{32}, (length + most_steps - 1) / most_steps, to_fill_the_card});
    result.team = power_of_two_from(std::min(wanted, length), 512);
    result.threads = std::max(result.team, 128);
  } else {
    // At least 8 neighbouring threads read neighbouring memory, and each has a few points to sum.
    result.team = power_of_two_from(std::min(to_fill_the_card, length / 8), 32);
    result.threads = 256;
  }
  if (const auto exact = result.region.row_size().constant()) {
    const int64_t steps = (*exact + result.team - 1) / result.team;
    // Across rows the limit takes in a 3 x 3 window, whose loads are then all in flight at once.
    if (steps > 0 && steps <= std::max<int64_t>(most_steps, result.along_row ? 0 : 9))
      result.held_steps = steps;
  }
  return result;
}

}  // namespace ferrule::cuda

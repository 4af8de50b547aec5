#include "target/cuda/emit/schedule.hpp"

#include <algorithm>
#include <bit>

#include "base/divide_up.hpp"
#include "base/format.hpp"

namespace ferrule::cuda {
namespace {

/// Above any id of a simplified region.
constexpr int lane_id = 1 << 20;
/// Values of one row that a thread keeps, for each tensor.
constexpr int64_t most_held = 32;
constexpr int64_t largest_cluster = 8;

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

int power_of_two_from(int64_t count, int64_t limit) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, 1, limit))));
}

/// The variable along which a load lies that is scattered along the innermost one.
std::optional<size_t> transposed_variable(const Region& region, Dim lane) {
  const Dim innermost = lane == 0 ? region.outer.back() : lane;
  for (const Instruction& load : region.body) {
    if (load.code != Code::Load) continue;
    const std::optional<Dim> stride = linear_coefficient(load.index, innermost);
    if (!stride || byte_size(load.dtype, std::abs(typical(*stride))) < 32) continue;
    for (size_t at = 0; at + 1 < region.outer.size(); ++at) {
      if (linear_coefficient(load.index, region.outer[at]) == 1) return at;
    }
  }
  return std::nullopt;
}

/// Makes the outer space count patches, then the warps in one, then their threads. A patch that passes the
/// edge repeats the last point.
void cut_into_patches(Schedule& schedule, size_t transposed) {
  Region& region = schedule.region;
  const Dim down = region.outer[transposed], across = region.outer.back();
  if (typical(down.extent()) < 16 || typical(across.extent()) < 4) return;
  const int64_t stored_bytes = byte_size(region.body.back().dtype, schedule.lanes());
  const int64_t warp_across = std::clamp<int64_t>(32 / stored_bytes, 2, 8), warp_down = 32 / warp_across;
  const int64_t warps_down = warp_across == 2 ? 2 : 4, warps_across = schedule.threads / 32 / warps_down;

  region.outer.pop_back();
  std::erase(region.outer, down);
  const size_t first = region.outer.size();
  region.outer.resize(first + 6);
  const auto cut = [&](Dim variable, int which, int64_t warps, int64_t threads) {
    Dim position = 0;
    int place = which;
    for (const Dim extent : Dims{ceil_div(variable.extent(), warps * threads), warps, threads}) {
      position = position * extent + (region.outer[first + place] = Dim::index(lane_id + 1 + place, extent));
      place += 2;
    }
    position = min(position, variable.extent() - 1);
    for (Instruction& instruction : region.body) {
      instruction.index = substitute(instruction.index, variable, position);
      for (Dim& guard : instruction.guards) guard = substitute(guard, variable, position);
    }
  };
  cut(down, 0, warps_down, warp_down);
  cut(across, 1, warps_across, warp_across);
  std::erase(region.outer, Dim(0));
  schedule.has_patches = true;
}

bool is_read_again(const Region& region) { return region.varies_with(region.row).back(); }

/// Enough to fill the card, or to keep in registers a row that would otherwise be read again.
int blocks_for_a_row(const Schedule& schedule, int64_t most_steps, const GpuProperties& gpu) {
  const Region& region = schedule.region;
  const int64_t steps = typical(ceil_div(region.row_size(), schedule.team));
  if (gpu.architecture < 90 || steps <= most_steps) return 1;
  const int64_t blocks =
      std::max<int64_t>(typical(ceil_div(region.outer_size(), schedule.teams_per_block())), 1);
  const int64_t to_hold = (steps + most_steps - 1) / most_steps;
  const int64_t wanted = std::max(is_read_again(region) && to_hold <= largest_cluster ? to_hold : 1,
                                  std::min(2 * gpu.multiprocessors / blocks, steps / 2));
  return power_of_two_from(wanted, largest_cluster);
}

/// Registers would hold one such row for each multiprocessor, whose memory would then idle while it computes.
/// Shared memory holds three, as they are stored.
void stage_long_rows(Schedule& schedule, const GpuProperties& gpu) {
  const Region& region = schedule.region;
  if (!schedule.along_row || !region.row_size().is_constant() || !is_read_again(region) ||
      region.has(Code::Lookup) || typical(region.outer_size()) < 2 * gpu.multiprocessors)
    return;
  const std::vector<bool> by_row = region.varies_with(region.outer);
  std::vector<int> loads;
  for (int at = 0; at < std::ssize(region.body); ++at) {
    const Instruction& load = region.body[at];
    const Dim start = load.index - schedule.lane;
    if (load.code == Code::Load && by_row[at] && load.guards.empty() &&
        byte_size(load.dtype, schedule.lanes()) == 16 && known_multiple(start, schedule.lanes()) &&
        !depends_on(start, schedule.lane))
      loads.push_back(at);
  }
  const int64_t room = gpu.shared_bytes_per_block / 3 - (8 << 10);
  const int64_t blocks = divide_up(16 * std::ssize(loads) * region.row_size().value(), room);
  if (loads.empty() || blocks > (gpu.architecture < 90 ? 1 : largest_cluster)) return;
  schedule.staged = std::move(loads);
  schedule.cluster = power_of_two_from(blocks, largest_cluster);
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
  // Across rows the limit takes in a 3 x 3 window, whose loads are then all in flight at once.
  const int64_t most_steps_held = std::max<int64_t>(most_steps, result.along_row ? 0 : 9);
  result.cluster = blocks_for_a_row(result, most_steps_held, gpu);
  if (length > most_steps_held * result.team) stage_long_rows(result, gpu);
  if (const auto steps = result.steps().constant(); steps && result.staged.empty()) {
    if (*steps > 0 && *steps <= most_steps_held) result.held_steps = *steps;
  }
  if (region.row.empty() && !result.region.outer.empty()) {
    if (const auto transposed = transposed_variable(result.region, result.lane))
      cut_into_patches(result, *transposed);
  }
  return result;
}

std::string to_string(const Schedule& schedule) {
  std::string text = format("{} lanes{}", schedule.lanes(), schedule.has_patches ? " in patches" : "");
  if (!schedule.region.row.empty())
    text += format(" {} rows, teams of {}", schedule.along_row ? "along" : "across", schedule.team);
  if (!schedule.staged.empty()) text += " in shared memory";
  return schedule.cluster > 1 ? format("{} in each of {} blocks", text, schedule.cluster) : text;
}

}  // namespace ferrule::cuda

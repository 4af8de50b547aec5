// Tries each variable as the lane variable, and takes the one that a rough count of cycles favours.
#include "target/cpu/tiles/tiling.hpp"

#include <set>

namespace ferrule::cpu {
namespace {

constexpr int64_t lane_multiple = 16;
/// A tile's values should fit the first-level cache.
constexpr int64_t tile_budget_bytes = 24 << 10;
/// A row up to this long is one tile, so its values are kept from pass to pass and not computed again.
constexpr int64_t longest_kept_row = 4096;
/// A strided access touches a cache line for each lane, and the next tiles should still find them.
constexpr int64_t longest_strided_tile = 256;

bool contains(const Dims& variables, Dim variable) { return std::ranges::count(variables, variable) != 0; }

bool is_access(const Instruction& instruction) {
  return instruction.code == Code::Load || instruction.code == Code::Store;
}

/// How far an access moves from lane to lane, if that is regular.
std::optional<int64_t> stride_of(const Region& region, int at, Dim lane, const std::vector<bool>& varies) {
  const Instruction& access = region.body[at];
  for (const int source : region.dependencies(at)) {
    const Instruction& lookup = region.body[source];
    if (lookup.code == Code::Lookup && varies[source] && lookup.index.is_index() &&
        depends_on(access.index, lookup.index)) {
      return std::nullopt;
    }
  }
  const std::optional<Dim> coefficient = linear_coefficient(access.index, lane);
  return coefficient ? coefficient->constant() : std::nullopt;
}

/// The ends of the lane variable, and where a guard on it alone changes: tiles cut there need no mask.
Ints guard_borders(const Region& region, Dim lane) {
  const int64_t extent = lane.extent().value();
  std::set<int64_t> borders = {0, extent};
  for (const Instruction& instruction : region.body) {
    for (const Dim guard : instruction.guards) {
      const std::optional<Dim> slope = linear_coefficient(guard, lane);
      if (!slope || *slope == 0 || variables_of(guard).size() != 1) continue;
      const Dim start = guard - *slope * lane;
      const Dim border = slope->value() > 0 ? ceil_div(-start, *slope) : floor_div(start, -*slope) + 1;
      borders.insert(std::clamp<int64_t>(border.value(), 0, extent));
    }
  }
  return {borders.begin(), borders.end()};
}

double cycles_per_lane(const Region& region, int at, Dim lane, const std::vector<bool>& varies) {
  const Instruction& instruction = region.body[at];
  if (!is_access(instruction))
    return instruction.code == Code::Apply && !is_cheap(instruction.fn) ? 0.6 : 0.1;
  const std::optional<int64_t> stride = stride_of(region, at, lane, varies);
  if (!stride) return 6;
  if (*stride == 0 || *stride == 1) return 0.2;
  return instruction.code == Code::Store ? 2 : 1.5;
}

/// For each point of the outer space.
double cycles(const Region& region, Dim lane) {
  constexpr double dispatch = 20;
  const auto row = static_cast<double>(region.row_size().value());
  const auto pieces = static_cast<double>(guard_borders(region, lane).size() - 1);
  const double tile = std::min(static_cast<double>(lane.extent().value()) / pieces, 1024.0);
  const bool lane_in_row = contains(region.row, lane);
  const std::vector<bool> varies = region.varies_with({lane}), in_row = region.varies_with(region.row);
  double total = 0;
  for (int at = 0; at < std::ssize(region.body); ++at) {
    const Code code = region.body[at].code;
    if (code == Code::Literal) continue;
    const bool repeats = in_row[at] || code == Code::Reduce;
    const double calls = dispatch / (repeats || !lane_in_row ? tile : 1);
    total += (repeats ? row : 1) * (calls + (varies[at] ? cycles_per_lane(region, at, lane, varies) : 0));
  }
  return total;
}

/// Moves the loop over tiles outside that of a variable along which a strided access is dense, so that a
/// transpose uses whole cache lines. Returns whether there is such an access.
bool block_transposes(const Region& region, Tiling& tiling) {
  const std::vector<bool> varies = region.varies_with({tiling.lane});
  bool strided = false;
  for (int at = 0; at < std::ssize(region.body); ++at) {
    if (!is_access(region.body[at]) ||
        std::abs(stride_of(region, at, tiling.lane, varies).value_or(0)) <= 1) {
      continue;
    }
    strided = true;
    const auto lane = std::ranges::find(tiling.outer, tiling.lane);
    const auto dense = std::find_if(tiling.outer.begin(), lane, [&](Dim variable) {
      return linear_coefficient(region.body[at].index, variable) == Dim(1);
    });
    std::rotate(dense, lane, lane + 1);
  }
  return strided;
}

int64_t tile_limit(const Region& region, Tiling& tiling) {
  const int64_t extent = tiling.lane.extent().value();
  if (tiling.lane_in_row && extent <= longest_kept_row) return longest_kept_row;
  const int64_t values = std::ranges::count(region.varies_with({tiling.lane}), true);
  int64_t limit = std::clamp<int64_t>(tile_budget_bytes / (4 * values + 1), 256, 2048);
  if (tiling.lane_in_row) return limit;
  if (block_transposes(region, tiling)) limit = longest_strided_tile;
  // Few tiles would leave the threads unevenly loaded.
  const int64_t others = region.outer_size().value() / extent;
  if (tiling.threads > 1 && others < 8 * tiling.threads) {
    limit = divide_up(extent, round_up(divide_up(extent, limit), tiling.threads));
  }
  return limit;
}

}  // namespace

Tiling choose_tiling(const Region& region, const Host& host) {
  Tiling tiling{.outer = region.outer};
  double least = std::numeric_limits<double>::infinity();
  for (const Dims* variables : {&region.outer, &region.row}) {
    for (const Dim variable : *variables) {
      if (variable.extent() == 0) continue;
      const double cost = cycles(region, variable);
      if (cost <= least) least = cost, tiling.lane = variable;
    }
  }
  if (tiling.lane.is_constant()) return tiling;

  tiling.lane_in_row = contains(region.row, tiling.lane);
  tiling.threads = useful_threads(host, least * static_cast<double>(region.outer_size().value()));
  const int64_t limit = tile_limit(region, tiling);
  const Ints borders = guard_borders(region, tiling.lane);
  tiling.cuts = {0};
  for (size_t i = 1; i < borders.size(); ++i) {
    const int64_t size = even_piece(borders[i] - borders[i - 1], limit, lane_multiple);
    tiling.longest_tile = std::max(tiling.longest_tile, size);
    while (tiling.cuts.back() < borders[i])
      tiling.cuts.push_back(std::min(tiling.cuts.back() + size, borders[i]));
  }
  return tiling;
}

}  // namespace ferrule::cpu

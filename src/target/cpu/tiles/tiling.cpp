// Tries each variable along the tile, and takes the one that a rough count of cycles favours.
#include "target/cpu/tiles/tiling.hpp"

namespace ferrule::cpu {
namespace {

constexpr int64_t lane_multiple = 16;
/// A tile's values should fit the first-level cache.
constexpr int64_t tile_budget_bytes = 24 << 10;
/// A row up to this long is one tile, so its values are kept from pass to pass and not computed again.
constexpr int64_t longest_kept_row = 4096;
/// A strided access touches a cache line for each lane, and the next tiles should still find them.
constexpr int64_t longest_strided_tile = 256;
/// A longer variable fills a tile well enough alone.
constexpr int64_t longest_inner = 256;

int64_t extent_of(Dim variable) { return variable.extent().value(); }

/// How a region's instructions change along one variable.
struct Axis {
  Axis(const Region& region, Dim along) : variable(along), varies(region.varies_with({along})) {
    for (int at = 0; at < std::ssize(region.body); ++at) strides.push_back(stride_of(region, at));
  }

  Dim variable;
  std::vector<bool> varies;
  /// How far an instruction's index moves with each step, if that is regular.
  std::vector<std::optional<int64_t>> strides;

 private:
  std::optional<int64_t> stride_of(const Region& region, int at) const {
    const Dim index = region.body[at].index;
    for (const int source : region.dependencies(at)) {
      const Instruction& lookup = region.body[source];
      if (lookup.code == Code::Lookup && varies[source] && depends_on(index, lookup.index))
        return std::nullopt;
    }
    const std::optional<Dim> coefficient = linear_coefficient(index, variable);
    return coefficient ? coefficient->constant() : std::nullopt;
  }
};

bool is_access(const Instruction& in) { return in.code == Code::Load || in.code == Code::Store; }

/// Whether a tile can hold several values of `tiled`, each with the whole of `inner`.
bool can_stack(const Region& region, const Axis& tiled, const Axis& inner) {
  if (extent_of(inner.variable) > longest_inner) return false;
  const auto on_tile = [&](Dim dim) {
    return depends_on(dim, tiled.variable) || depends_on(dim, inner.variable);
  };
  for (size_t at = 0; at < region.body.size(); ++at) {
    const Instruction& in = region.body[at];
    if (!tiled.varies[at] && !inner.varies[at]) continue;
    if (in.code == Code::Index || in.code == Code::Lookup || std::ranges::any_of(in.guards, on_tile))
      return false;
    if (is_access(in) && (!tiled.strides[at] || inner.strides[at] != 1)) return false;
  }
  return true;
}

double cycles_per_lane(const Instruction& in, std::optional<int64_t> stride) {
  if (!is_access(in)) return in.code == Code::Apply && !is_cheap(in.fn) ? 0.6 : 0.1;
  if (!stride) return 6;
  if (*stride == 0 || *stride == 1) return 0.2;
  return in.code == Code::Store ? 2 : 1.5;
}

/// With `lanes` along the tile, stacked along `stack` if there is one.
Tiling consider(const Region& region, const Axis& lanes, const Axis* stack) {
  constexpr double dispatch = 20, line_copy = 8;
  Tiling tiling{.tiled = stack ? stack->variable : lanes.variable,
                .inner = stack ? lanes.variable : 0,
                .along_row = std::ranges::count(region.row, lanes.variable) != 0,
                .outer = region.outer};
  std::erase(tiling.outer, tiling.inner);
  const auto row = static_cast<double>(region.row_size().value());
  const auto line = static_cast<double>(extent_of(lanes.variable));
  const double tile = std::min(1024.0, line * static_cast<double>(stack ? extent_of(stack->variable) : 1));
  const std::vector<bool> in_row = region.varies_with(region.row);
  for (size_t at = 0; at < region.body.size(); ++at) {
    const Instruction& in = region.body[at];
    if (in.code == Code::Literal) continue;
    const bool repeats = in_row[at] || in.code == Code::Reduce;
    double cost = dispatch / (repeats || !tiling.along_row ? tile : 1);
    if (lanes.varies[at]) cost += cycles_per_lane(in, lanes.strides[at]);
    if (stack && is_access(in) && stack->varies[at] && stack->strides[at] != extent_of(lanes.variable)) {
      cost += line_copy / line;
    }
    tiling.cycles += (repeats ? row : 1) * cost;
  }
  tiling.cycles *= static_cast<double>(region.outer_size().value());
  return tiling;
}

/// Moves the loop over tiles outside that of a variable along which a strided access is dense, so that a
/// transpose uses whole cache lines. Returns whether there is such an access.
bool block_transposes(const Region& region, const Axis& lanes, Dims& outer) {
  bool strided = false;
  for (size_t at = 0; at < region.body.size(); ++at) {
    if (!is_access(region.body[at]) || std::abs(lanes.strides[at].value_or(0)) <= 1) continue;
    strided = true;
    const auto tiles = std::ranges::find(outer, lanes.variable);
    const auto dense = std::find_if(outer.begin(), tiles, [&](Dim variable) {
      return linear_coefficient(region.body[at].index, variable) == Dim(1);
    });
    std::rotate(dense, tiles, tiles + 1);
  }
  return strided;
}

void choose_step(const Region& region, const Host& host, Tiling& tiling) {
  const int64_t extent = extent_of(tiling.tiled), line = extent_of(tiling.inner);
  const Axis lanes(region, line > 1 ? tiling.inner : tiling.tiled);
  const int64_t values = std::ranges::count(lanes.varies, true);
  int64_t limit = std::clamp<int64_t>(tile_budget_bytes / (4 * values + 1), 256, 2048) / line;
  if (tiling.along_row) {
    if (extent <= longest_kept_row) limit = extent;
  } else {
    if (line == 1 && block_transposes(region, lanes, tiling.outer)) limit = longest_strided_tile;
    // Few tiles would leave the threads unevenly loaded.
    const int64_t threads = useful_threads(host, tiling.cycles);
    if (region.outer_size().value() / extent / line < 8 * threads) {
      limit = divide_up(extent, round_up(divide_up(extent, limit), threads));
    }
  }
  tiling.step = even_piece(extent, limit, line > 1 ? 1 : lane_multiple);
}

}  // namespace

Tiling choose_tiling(const Region& region, const Host& host) {
  std::vector<Axis> axes;
  for (const Dims* variables : {&region.outer, &region.row}) {
    for (const Dim variable : *variables) axes.emplace_back(region, variable);
  }
  Tiling best{.outer = region.outer};
  const auto offer = [&](Tiling tiling) {
    if (best.tiled == 0 || tiling.cycles <= best.cycles) best = std::move(tiling);
  };
  for (size_t i = 0; i < axes.size(); ++i) {
    if (extent_of(axes[i].variable) == 0) continue;
    offer(consider(region, axes[i], nullptr));
    if (i > 0 && i < region.outer.size() && can_stack(region, axes[i - 1], axes[i])) {
      offer(consider(region, axes[i], &axes[i - 1]));
    }
  }
  if (best.tiled != 0) choose_step(region, host, best);
  return best;
}

}  // namespace ferrule::cpu

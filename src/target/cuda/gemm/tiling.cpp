#include "target/cuda/gemm/tiling.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "base/divide_up.hpp"
#include "base/format.hpp"
#include "target/cuda/driver/tensor_map.hpp"
#include "target/cuda/gemm/packing.hpp"

namespace ferrule::cuda::gemm {
namespace {

using device::Divisor;
using device::GemmParams;
using device::GemmShape;
using device::row_bytes;
using device::Sharing;

/// Weights of up to this size stay in the L2 cache while the rows pass through it.
constexpr int64_t cached_weight_bytes = 12 << 20;

int round_up(int64_t a, int64_t b) { return static_cast<int>(divide_up(a, b) * b); }

/// Nothing unless a tile holds whole groups, or a group whole tiles.
std::optional<int64_t> groups_in_block(const Sizes& sizes, int columns) {
  if (sizes.groups == 1) return 1;
  const int64_t filters = sizes.columns / sizes.groups, groups = std::max<int64_t>(columns / filters, 1);
  if (groups * filters % columns != 0 || groups * sizes.channels % sizes.alignment() != 0)
    return std::nullopt;
  // Each further group adds zeros to every column's sum.
  if (groups > 1 && byte_size(sizes.dtype, groups * sizes.channels) > 3 * row_bytes) return std::nullopt;
  return groups;
}

/// The pairs of taps, along W and H, that one copy can serve.
std::vector<std::pair<int, int>> shifts_for(const Sizes& sizes) {
  constexpr int most_taps = 7;
  if (sizes.is_separable) return {{sizes.x.taps, sizes.y.taps}};
  const auto can_shift = [](const Axis<int64_t>& a) { return a.stride == 1 && a.taps <= most_taps; };
  std::vector<std::pair<int, int>> shifts = {{1, 1}};
  if (!can_shift(sizes.x)) return shifts;
  if (sizes.x.taps > 1) shifts.emplace_back(sizes.x.taps, 1);
  if (sizes.y.taps > 1 && can_shift(sizes.y)) shifts.emplace_back(sizes.x.taps, sizes.y.taps);
  return shifts;
}

/// Lays one axis of the window out. Under shifts, a line's padding at the end is the next line's at the
/// start.
bool set_axis(const Axis<int64_t>& axis, int shifts, int which, Layout& layout) {
  const int64_t reach = (axis.taps - 1) * axis.dilation;
  const int64_t last =
      shifts > 1 ? std::max<int64_t>(axis.pad_after - axis.pad_before, 0) : axis.pad_after - reach;
  const int64_t places = shifts > 1 ? axis.pad_before + axis.size + last : axis.results;
  if (places < axis.results || places > INT32_MAX || std::max(axis.pad_before, std::abs(last)) > 127)
    return false;
  device::GemmAxis& laid = which == 0 ? layout.params.x : layout.params.y;
  laid = {.places = Divisor::of(places),
          .results = static_cast<int>(axis.results),
          .stride = static_cast<int>(axis.stride),
          .dilation = static_cast<int>(axis.dilation),
          .pad = static_cast<int>(axis.pad_before),
          .copied_taps = static_cast<int>(axis.taps / shifts)};
  layout.a.first[which] = static_cast<int>(-axis.pad_before);
  layout.a.last[which] = static_cast<int>(last);
  layout.a.step[which] = static_cast<int>(axis.stride);
  return true;
}

bool set_rows(const Sizes& sizes, Layout& layout) {
  const GemmShape& shape = layout.tiling.shape;
  GemmParams& p = layout.params;
  const int64_t bytes = byte_size(sizes.dtype);
  layout.a = {.element_bytes = static_cast<int>(bytes),
              .rank = sizes.is_image ? 4 : 2,
              .sizes = {sizes.channels * sizes.groups, sizes.x.size, sizes.y.size, sizes.images},
              .strides = {bytes, sizes.x.pitch * bytes, sizes.y.pitch * bytes, sizes.image_pitch * bytes},
              .is_image = sizes.is_image};
  if (!set_axis(sizes.x, shape.shifts_x, 0, layout) || !set_axis(sizes.y, shape.shifts_y, 1, layout))
    return false;
  const int64_t line = p.x.places.value, rows = sizes.images * p.y.places.value * line;
  const int64_t copied_rows =
      shape.rows() + (shape.shifts_y - 1) * sizes.y.dilation * line + (shape.shifts_x - 1) * sizes.x.dilation;
  if (std::max(rows, copied_rows) > INT32_MAX - 1024) return false;
  layout.a.rows = static_cast<int>(copied_rows);
  p.is_image = sizes.is_image;
  p.rows = static_cast<int>(rows);
  return can_encode(layout.a);
}

bool set_tiles(const Sizes& sizes, const GpuProperties& gpu, Layout& layout) {
  const Tiling& tiling = layout.tiling;
  const GemmShape& shape = tiling.shape;
  GemmParams& p = layout.params;
  layout.groups_in_block = groups_in_block(sizes, shape.columns).value();
  p.columns = static_cast<int>(sizes.columns / sizes.parts);
  p.packed_columns = static_cast<int>(packed_columns(sizes));
  p.block_columns = Divisor::of(sizes.columns / sizes.groups * layout.groups_in_block);
  p.channels = static_cast<int>(sizes.channels * layout.groups_in_block);
  p.chunks = Divisor::of(divide_up(byte_size(sizes.dtype, p.channels), row_bytes));
  p.copies = p.chunks.value * p.x.copied_taps * p.y.copied_taps;
  p.cluster_log2 = std::countr_zero(static_cast<unsigned>(tiling.cluster()));

  const int64_t column_tiles = divide_up(sizes.columns, shape.columns);
  p.row_tiles = static_cast<int>(divide_up(p.rows, int64_t{shape.rows()} * tiling.sharers));
  if (tiling.splits > p.copies || p.row_tiles * column_tiles * tiling.cluster() > INT32_MAX / 2) return false;
  p.tiles = static_cast<int>(p.row_tiles * column_tiles);
  // Blocks that stay must all be resident, and how many fours are differs from card to card.
  if (tiling.sharers > 2 && p.tiles > usable_multiprocessors(tiling.sharers, gpu) / tiling.sharers)
    return false;
  const int64_t weight_bytes = int64_t{layout.steps()} * tiling.splits * p.packed_columns * row_bytes;
  const int band = weight_bytes <= cached_weight_bytes ? 1 : std::min(p.row_tiles, 2048 / shape.rows());
  p.band = Divisor::of(band);
  p.last_band = Divisor::of((p.row_tiles - 1) % band + 1);
  p.band_tiles = Divisor::of(band * column_tiles);

  const int room = std::max(gpu.multiprocessors * (shape.is_light ? 2 : 1) / tiling.cluster(), 1);
  layout.blocks = (tiling.splits > 1 ? p.tiles : std::min(p.tiles, room)) * tiling.cluster();
  return true;
}

/// The blocks with which each keeps to one column of tiles, if that takes no further round.
std::optional<int> blocks_keeping_columns(const Layout& layout) {
  if (layout.rounds() == 1) return layout.blocks;
  const int across = layout.params.band_tiles.value * layout.tiling.cluster();
  const int blocks = layout.blocks / across * across;
  if (layout.params.band.value != 1 || blocks == 0) return std::nullopt;
  const int64_t rounds = divide_up(int64_t{layout.params.tiles} * layout.tiling.cluster(), blocks);
  return rounds * 20 <= int64_t{layout.rounds()} * 21 ? std::optional(blocks) : std::nullopt;
}

bool set_slots(const Access& store, int64_t lanes, const GpuProperties& gpu, Layout& layout) {
  const GemmShape& shape = layout.tiling.shape;
  GemmParams& p = layout.params;
  // Each block costs the multiprocessor a further 1 KiB.
  const int limit = shape.is_light ? (gpu.shared_bytes_per_block - 1024) / 2 : gpu.shared_bytes_per_block;
  const int inbox = shape.rows() * shape.columns * 4 / layout.tiling.splits * (layout.tiling.splits - 1);
  const int scratch = store.lanes == Access::Lanes::Aligned
                          ? 0
                          : static_cast<int>(byte_size(store.dtype, lanes * 32 * shape.consumer_warps()));
  p.inbox_overlaps_slots = inbox > limit / 6;
  const int annex = shape.is_separable ? shape.rows() * row_bytes
                                       : shape.columns * shape.next_columns * layout.a.element_bytes;
  const int room = limit - GemmParams::barrier_bytes - scratch - annex - (p.inbox_overlaps_slots ? 0 : inbox);

  const int b_slot_bytes = shape.columns * row_bytes, shifts = shape.shifts_x * shape.shifts_y;
  p.a_copy_bytes = layout.a.rows * row_bytes;
  p.a_slot_bytes = round_up(p.a_copy_bytes + (shape.is_separable ? shifts * row_bytes : 0), 1024);
  const auto needed = [&](int for_each_tile, int most) {
    return static_cast<int>(std::min<int64_t>(int64_t{for_each_tile} * layout.rounds(), most));
  };
  const int most_a = needed(layout.copies(), GemmParams::most_a_slots);
  const auto a_slots_beside = [&](int b_slots) {
    return std::min((room - b_slots * b_slot_bytes) / p.a_slot_bytes, most_a);
  };

  const std::optional<int> blocks = blocks_keeping_columns(layout);
  p.keeps_b = blocks && layout.steps() <= GemmParams::most_b_slots &&
              a_slots_beside(layout.steps()) >= std::min(most_a, shifts > 1 ? 2 : 4);
  int a_slots = 0, b_slots = layout.steps();
  if (p.keeps_b) {
    layout.blocks = *blocks;
  } else {
    a_slots =
        std::min(std::max(room / (p.a_slot_bytes + shape.steps_for_a_copy() * b_slot_bytes), 2), most_a);
    b_slots =
        std::min((room - a_slots * p.a_slot_bytes) / b_slot_bytes, needed(b_slots, GemmParams::most_b_slots));
    if (b_slots < needed(layout.steps(), shape.is_separable ? 2 : 3)) return false;
  }
  a_slots = a_slots_beside(b_slots);
  p.a_slots = Divisor::of(a_slots);
  p.b_slots = Divisor::of(b_slots);
  p.frees_slots = a_slots < needed(layout.copies(), INT32_MAX) ||
                  (!p.keeps_b && (layout.tiling.sharers > 1 || b_slots < needed(layout.steps(), INT32_MAX)));

  p.annex = GemmParams::barrier_bytes + a_slots * p.a_slot_bytes + b_slots * b_slot_bytes;
  const int slots_end = p.annex + annex;
  p.inbox = p.inbox_overlaps_slots ? GemmParams::barrier_bytes : slots_end;
  p.scratch = std::max(slots_end, p.inbox + inbox);
  layout.shared_bytes = p.scratch + scratch;
  return layout.shared_bytes <= limit;
}

}  // namespace

std::string to_string(const Tiling& tiling) {
  const GemmShape& shape = tiling.shape;
  std::string text = format("{}x{}", shape.rows(), shape.columns);
  text += shape.teams == 2 ? " in turns" : shape.groups == 1 ? " alone" : shape.is_light ? " light" : "";
  if (shape.shifts_x * shape.shifts_y > 1) text += format(", shifts {}x{}", shape.shifts_y, shape.shifts_x);
  if (shape.sharing == Sharing::Weights) text += tiling.sharers == 2 ? ", pairs" : ", fours";
  if (shape.sharing == Sharing::Sum) text += format(", split {}", tiling.splits);
  return text;
}

int usable_multiprocessors(int cluster, const GpuProperties& gpu) {
  return cluster < 4 ? gpu.multiprocessors : std::max(gpu.multiprocessors * 10 / 11, 4);
}

std::vector<Tiling> tilings_for(const Sizes& sizes) {
  constexpr std::array crews = std::to_array<GemmShape>({
      {.teams = 1, .groups = 1, .strips = 1, .is_light = true},
      {.teams = 1, .groups = 2, .strips = 1, .is_light = true},
      {.teams = 1, .groups = 2, .strips = 1},
      {.teams = 1, .groups = 2, .strips = 2},
      {.teams = 2, .groups = 1, .strips = 1},
      {.teams = 2, .groups = 1, .strips = 2},
      {.teams = 2, .groups = 1, .strips = 4},
  });
  std::vector<Tiling> all;
  for (const int columns : {16, 32, 48, 64, 96, 128, 160, 192, 256}) {
    const std::optional<int64_t> groups = groups_in_block(sizes, columns);
    if (!groups || columns % (4 * sizes.lanes() * sizes.parts) != 0) continue;
    const int tail = static_cast<int>((byte_size(sizes.dtype, *groups * sizes.channels) - 1) % row_bytes + 1);
    for (GemmShape shape : crews) {
      shape.columns = columns;
      shape.parts = sizes.parts;
      shape.last_chunk_bytes = round_up(tail, 32);
      shape.is_separable = sizes.is_separable, shape.next_columns = sizes.next_columns;
      if (shape.is_separable && shape.teams * shape.strips > 1) continue;
      if (shape.next_columns > 0 && (shape.strips > 1 || shape.is_light || columns != sizes.columns))
        continue;
      if (shape.sums() > std::min(shape.registers() * 2 / 3, 128)) continue;
      for (const auto& [x, y] : shifts_for(sizes)) {
        shape.shifts_x = x;
        shape.shifts_y = y;
        shape.sharing = Sharing::Nothing;
        all.push_back({shape});
        shape.sharing = Sharing::Weights;
        for (int sharers = 2; !shape.is_light && columns >= 64 && sharers <= 4; sharers *= 2)
          all.push_back({shape, 1, sharers});
        shape.sharing = Sharing::Sum;
        for (int splits = 2; shape.teams == 1 && shape.parts == 1 && shape.next_columns == 0 && splits <= 8;
             splits *= 2)
          all.push_back({shape, splits});
      }
    }
    if (columns >= packed_columns(sizes)) break;
  }
  return all;
}

int64_t units_ahead(const Work& work, const GemmShape& shape) {
  const int for_the_rest = work.prologue ? 76 : 36;
  const int64_t lanes = work.geometry.lanes(), own_rows = int64_t{2} * shape.strips;
  int64_t for_a_unit = 0;
  for (const Access& load : work.epilogue.loads)
    for_a_unit += byte_size(load.dtype, lanes) / 4 * (load.pitch == 0 ? 1 : own_rows);
  const int64_t spare = shape.registers() - shape.sums() - for_the_rest - 4 * own_rows;
  return std::clamp<int64_t>(spare / std::max<int64_t>(for_a_unit, 1), 1,
                             shape.columns / (4 * lanes * shape.parts));
}

std::optional<Layout> lay_out(const Tiling& tiling, const Sizes& sizes, const Work& work,
                              const GpuProperties& gpu) {
  const GemmShape& shape = tiling.shape;
  const Access& store = work.epilogue.store;
  if (store.lanes != Access::Lanes::Aligned && shape.shifts_x * shape.shifts_y > 1) return std::nullopt;
  if (work.prologue && shape.registers() - shape.sums() < (shape.is_separable ? 80 : 72)) return std::nullopt;
  Layout layout = {.tiling = tiling, .params = {}};
  if (!set_rows(sizes, layout) || !set_tiles(sizes, gpu, layout) ||
      !set_slots(store, sizes.lanes(), gpu, layout))
    return std::nullopt;
  layout.a.rounds_to_tf32 = sizes.dtype == DType::F32 && !work.prologue;
  layout.a.is_unswizzled = shape.is_separable;
  return layout;
}

}  // namespace ferrule::cuda::gemm

#include "ops/loops/strided_copy.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "ops/loops/loops.hpp"

namespace ferrule {
namespace {

/// Strides are in bytes.
struct Axis {
  int64_t size = 1, from = 0, to = 0;
};

/// Without axes of size 1, and with neighbours joined where both sides walk them as one.
std::vector<Axis> merged_axes(const Shape& shape, const Strided& from, const Strided& to, int64_t width) {
  std::vector<Axis> axes;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] == 1) continue;
    Axis axis{shape[i], from.strides[i] * width, to.strides[i] * width};
    if (!axes.empty() && axes.back().from == axis.size * axis.from && axes.back().to == axis.size * axis.to) {
      axis.size *= axes.back().size;
      axes.pop_back();
    }
    axes.push_back(axis);
  }
  if (axes.size() < 2) axes.insert(axes.begin(), 2 - axes.size(), Axis{});
  return axes;
}

template <int Width>
void copy_tile(const std::byte* from, std::byte* to, Axis rows, Axis columns) {
  for (int64_t row = 0; row < rows.size; ++row, from += rows.from, to += rows.to) {
    if (columns.from == Width && columns.to == Width) {
      std::memcpy(to, from, columns.size * Width);
      continue;
    }
    for (int64_t i = 0; i < columns.size; ++i)
      std::memcpy(to + i * columns.to, from + i * columns.from, Width);
  }
}

auto tile_copier(int64_t width) {
  switch (width) {
    case 1: return copy_tile<1>;
    case 2: return copy_tile<2>;
    case 4: return copy_tile<4>;
    case 8: return copy_tile<8>;
    default: FERRULE_UNREACHABLE();
  }
}

}  // namespace

void copy_strided(const Shape& shape, const Strided& from, const Strided& to) {
  if (element_count(shape) == 0) return;
  const int64_t width = byte_size(to.tensor.dtype());
  std::vector<Axis> outer = merged_axes(shape, from, to, width);
  const Axis columns = outer.back();
  outer.pop_back();
  // A transposing tile spans the source's contiguous axis too, so both sides use whole cache lines.
  const auto contiguous = std::ranges::find(outer, width, &Axis::from);
  const bool transposes = std::abs(columns.from) > width && contiguous != outer.end();
  if (transposes) std::iter_swap(contiguous, outer.end() - 1);
  const Axis rows = outer.back();
  outer.pop_back();

  constexpr int64_t tile_size = 4096, transposing_columns = 32;
  const int64_t tile_columns = std::min(columns.size, transposes ? transposing_columns : tile_size);
  const int64_t tile_rows = std::min(rows.size, tile_size / tile_columns);
  const int64_t across = (columns.size + tile_columns - 1) / tile_columns;
  const int64_t down = (rows.size + tile_rows - 1) / tile_rows;
  const int64_t planes = element_count(shape) / (rows.size * columns.size);
  const auto copy = tile_copier(width);

  parallel_for(planes * down * across, elements_per_thread / (tile_rows * tile_columns),
               [&](int64_t begin, int64_t end) {
                 for (int64_t tile = begin; tile < end; ++tile) {
                   const int64_t column = tile % across * tile_columns,
                                 row = tile / across % down * tile_rows;
                   int64_t source = from.offset * width + row * rows.from + column * columns.from;
                   int64_t destination = to.offset * width + row * rows.to + column * columns.to;
                   int64_t plane = tile / across / down;
                   for (auto axis = outer.rbegin(); axis != outer.rend(); plane /= axis->size, ++axis) {
                     source += plane % axis->size * axis->from;
                     destination += plane % axis->size * axis->to;
                   }
                   copy(from.tensor.data() + source, to.tensor.data() + destination,
                        {std::min(tile_rows, rows.size - row), rows.from, rows.to},
                        {std::min(tile_columns, columns.size - column), columns.from, columns.to});
                 }
               });
}

}  // namespace ferrule

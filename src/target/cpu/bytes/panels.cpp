#include "target/cpu/bytes/panels.hpp"

#include <cstring>

namespace ferrule::cpu {
namespace {

void pack_panel(const BytePanels& panels, const int8_t* from, int64_t column, int8_t* to) {
  const int64_t width = panels.width(column), used = panels.used(column);
  const int64_t depth_stride = panels.depth_stride, column_stride = panels.column_stride;
  std::memset(to, 0, width * panels.column_bytes());
  int8_t* quads = to + width * quad;
  for (int64_t k = 0; k < panels.depth; quads += width * quad) {
    const int64_t count = std::min(quad, panels.segment - k % panels.segment);
    if (count == quad && depth_stride == 1) {
      for (int64_t j = 0; j < used; ++j) std::memcpy(quads + j * quad, from + j * column_stride + k, quad);
    } else {
      for (int64_t i = 0; i < count; ++i) {
        for (int64_t j = 0; j < used; ++j)
          quads[j * quad + i] = from[j * column_stride + (k + i) * depth_stride];
      }
    }
    k += count;
  }
  if (!panels.is_for_signed_rows) return;
  // Takes back the 128 that staging adds to each code.
  std::vector<uint32_t> starts(width);
  for (const int8_t* line = to + width * quad; line != quads; line += width * quad) {
    for (int64_t i = 0; i < width * quad; ++i) starts[i / quad] -= static_cast<uint32_t>(128 * line[i]);
  }
  std::memcpy(to, starts.data(), width * quad);
}

}  // namespace

BytePanels::BytePanels(const Problem& contraction, const Patches& patches, const Simd& simd)
    : lanes(simd.lanes),
      panel_width(simd.panel_width),
      groups(patches.groups),
      // Whole quads lie alike however they are cut, and all sizes are to share one copy.
      segment(patches.segment % quad == 0 ? quad : patches.segment),
      is_for_signed_rows(patches.is_signed()) {
  const ConvProblem* conv = conv_in(contraction);
  const StaticView w(conv ? conv->w : product_in(contraction)->b);
  offset = w.offset;
  columns = conv ? w.shape[0] / groups : w.shape[1];
  depth = element_count(w.shape) / (groups * columns);
  depth_stride = conv ? 1 : w.strides[0];
  column_stride = conv ? depth : w.strides[1];
}

Packing BytePanels::packing() const {
  const auto pack = [panels = *this](const Tensor& constant, void* packed) {
    parallel_for(panels.groups * panels.count(), 1, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        const int64_t group = i / panels.count(), column = i % panels.count() * panels.panel_width;
        pack_panel(panels,
                   constant.data<int8_t>() + panels.offset +
                       (group * panels.columns + column) * panels.column_stride,
                   column, static_cast<int8_t*>(packed) + panels.start(group, column));
      }
    });
  };
  return {.key = "quads " + to_string(Ints{panel_width, groups, depth, columns, segment, offset, depth_stride,
                                           column_stride, is_for_signed_rows ? 1 : 0}),
          .bytes = start(groups, 0),
          .pack = pack};
}

}  // namespace ferrule::cpu

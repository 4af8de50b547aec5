// The matrix micro-kernel. A tile of 6 rows by `panel_vectors` vectors stays in registers, beside one row of
// the panel and one broadcast element of `a`: 29 of AVX-512's 32 registers, 15 of AVX2's 16. Each step has
// twice as many multiply-adds as loads, or nearly, so the arithmetic units set the pace even when both
// operands come from the second-level cache.

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

constexpr int tile_rows = 6;
constexpr int panel_vectors = HWY_TARGET <= HWY_AVX3 ? 4 : 2;

template <int rows, int vectors>
void multiply_tile(const PanelProduct& p, int64_t row, uintptr_t upcoming, int64_t upcoming_step) {
  Floats sums[rows][vectors];
  FERRULE_EACH(r, rows) FERRULE_EACH(v, vectors) sums[r][v] = all(0);

  // What the tile's last lines will touch has the whole loop in which to arrive.
  const int64_t c_stride = p.c_stride;
  float* c = p.c + row * c_stride;
  FERRULE_EACH(r, rows) FERRULE_EACH(v, vectors) __builtin_prefetch(c + r * c_stride + v * lanes);
  for (const auto [data, stride] : p.addends) {
    if (stride == 0 || data == p.c) continue;
    FERRULE_EACH(r, rows) FERRULE_EACH(v, vectors) __builtin_prefetch(data + (row + r) * stride + v * lanes);
  }

  const float* a[rows];
  FERRULE_EACH(r, rows) a[r] = p.a + p.rows[row + r];
  const float* b = p.b;
  const auto last = hn::FirstN(floats, p.columns - (vectors - 1) * lanes);
  const auto load = [last](const float* line, int v) HWY_ATTR {
    return v + 1 < vectors ? hn::LoadU(floats, line + v * lanes)
                           : hn::MaskedLoad(last, floats, line + v * lanes);
  };
  if (p.depthwise) {
    for (const Run& tap : p.runs) {
      FERRULE_EACH(v, vectors) {
        const Floats weights = hn::LoadU(floats, b + v * lanes);
        FERRULE_EACH(r, rows) sums[r][v] = MulAdd(load(a[r] + tap.offset, v), weights, sums[r][v]);
      }
      b += vectors * lanes;
    }
  } else {
    for (const auto [offset, length] : p.runs) {
      for (int64_t k = offset; k != offset + length; ++k, b += vectors * lanes, upcoming += upcoming_step) {
        __builtin_prefetch(std::bit_cast<const void*>(upcoming), 0, 2);
        Floats panel[vectors];
        FERRULE_EACH(v, vectors) panel[v] = hn::LoadU(floats, b + v * lanes);
        FERRULE_EACH(r, rows) {
          const Floats element = all(a[r][k]);
          FERRULE_EACH(v, vectors) sums[r][v] = MulAdd(element, panel[v], sums[r][v]);
        }
      }
    }
  }

  for (const auto [data, stride] : p.addends) {
    FERRULE_EACH(r, rows) FERRULE_EACH(v, vectors) sums[r][v] += load(data + (row + r) * stride, v);
  }
  const bool ragged = p.columns < vectors * lanes;
  const Floats least = all(p.least), most = all(p.most);
  FERRULE_EACH(r, rows) FERRULE_EACH(v, vectors) {
    const Floats raised = IfThenElse(sums[r][v] < least, least, sums[r][v]);
    const Floats result = IfThenElse(raised > most, most, raised);
    if (v + 1 == vectors && ragged) {
      hn::BlendedStore(result, last, floats, c + r * c_stride + v * lanes);
    } else {
      hn::StoreU(result, floats, c + r * c_stride + v * lanes);
    }
  }
}

template <int... i>
constexpr auto tile_kernels(std::integer_sequence<int, i...> /*shapes*/) {
  return std::array{multiply_tile<i / panel_vectors + 1, i % panel_vectors + 1>...};
}

void multiply_panel(const PanelProduct& p) {
  static constexpr auto kernels = tile_kernels(std::make_integer_sequence<int, tile_rows * panel_vectors>());
  const int64_t all_rows = std::ssize(p.rows);
  int64_t tiles = (all_rows + tile_rows - 1) / tile_rows, depth = 0;
  for (const Run& run : p.runs) depth += run.length;
  const int64_t step = std::min<int64_t>(64, p.upcoming_bytes / (tiles * depth + 1) + 1);
  auto upcoming = std::bit_cast<uintptr_t>(p.upcoming ? p.upcoming : p.b);
  for (int64_t row = 0; row < all_rows; --tiles, upcoming += step * depth) {
    // The last tiles share the shortfall, since one of a row or two cannot keep the units busy.
    const int64_t rows = tiles > 3 ? tile_rows : (all_rows - row + tiles - 1) / tiles;
    kernels[(rows - 1) * panel_vectors + (p.columns - 1) / lanes](p, row, upcoming, step);
    row += rows;
  }
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

// The matrix micro-kernel. A tile of 6 rows by `panel_vectors` vectors stays in registers, beside one row of
// the panel and one broadcast element of `a`: 29 of AVX-512's 32 registers, 15 of AVX2's 16. Each step has
// twice as many multiply-adds as loads, or nearly, so the arithmetic units set the pace even when both
// operands come from the second-level cache.

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

constexpr int tile_rows = 6;
constexpr int panel_vectors = HWY_TARGET <= HWY_AVX3 ? 4 : 2;
static_assert(panel_vectors * lanes <= max_panel_width);

template <int rows, int vectors>
void multiply_tile(const PanelProduct& p, int64_t row, uintptr_t upcoming, int64_t upcoming_step) {
  Floats sums[rows][vectors];
  HWY_UNROLL(24) for (int i = 0; i < rows * vectors; ++i) sums[i / vectors][i % vectors] = all(0);

  const int64_t a_stride = p.a_stride;
  const float* a = p.a + row * a_stride;
  const float* b = p.b;
  for (const float* end = a + p.depth; a != end; ++a, b += vectors * lanes, upcoming += upcoming_step) {
    __builtin_prefetch(std::bit_cast<const void*>(upcoming), 0, 2);
    Floats panel[vectors];
    HWY_UNROLL(4) for (int v = 0; v < vectors; ++v) panel[v] = hn::LoadU(floats, b + v * lanes);
    HWY_UNROLL(6) for (int r = 0; r < rows; ++r) {
      const Floats element = all(a[r * a_stride]);
      HWY_UNROLL(4) for (int v = 0; v < vectors; ++v) sums[r][v] = MulAdd(element, panel[v], sums[r][v]);
    }
  }

  const int64_t c_stride = p.c_stride;
  const bool accumulate = p.accumulate;
  float* c = p.c + row * c_stride;
  HWY_UNROLL(24) for (int i = 0; i < rows * vectors; ++i) {
    float* at = c + i / vectors * c_stride + i % vectors * lanes;
    const Floats sum = sums[i / vectors][i % vectors];
    hn::StoreU(accumulate ? sum + hn::LoadU(floats, at) : sum, floats, at);
  }
}

template <int... i>
constexpr auto tile_kernels(std::integer_sequence<int, i...> /*shapes*/) {
  return std::array{multiply_tile<i / panel_vectors + 1, i % panel_vectors + 1>...};
}

void multiply_panel(const PanelProduct& p) {
  static constexpr auto kernels = tile_kernels(std::make_integer_sequence<int, tile_rows * panel_vectors>());
  int64_t tiles = (p.rows + tile_rows - 1) / tile_rows;
  const int64_t step = std::min<int64_t>(64, p.upcoming_bytes / (tiles * p.depth + 1) + 1);
  auto upcoming = std::bit_cast<uintptr_t>(p.upcoming ? p.upcoming : p.b);
  for (int64_t row = 0; row < p.rows; --tiles, upcoming += step * p.depth) {
    // The last tiles share the shortfall, since one of a row or two cannot keep the units busy.
    const int64_t rows = tiles > 3 ? tile_rows : (p.rows - row + tiles - 1) / tiles;
    kernels[(rows - 1) * panel_vectors + p.width / lanes - 1](p, row, upcoming, step);
    row += rows;
  }
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

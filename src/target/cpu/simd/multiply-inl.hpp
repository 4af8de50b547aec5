// The matrix micro-kernel. A tile of 6 rows by `panel_vectors` vectors stays in registers, beside one row of
// the panel and one broadcast element of `a`: 29 of AVX-512's 32 registers, 15 of AVX2's 16. Each step has
// twice as many multiply-adds as loads, or nearly, so the arithmetic units set the pace even when both
// operands come from the second-level cache.

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

constexpr int panel_vectors = HWY_TARGET <= HWY_AVX3 ? 4 : 2;

/// A single vector needs more rows, to have enough sums under way.
constexpr int tile_rows(int64_t vectors) { return vectors == 1 ? 10 : 6; }

/// Reads and writes lines of `vectors` vectors, the last of which may be partial.
template <int vectors>
struct Strip {
  HWY_INLINE explicit Strip(int64_t columns)
      : last(hn::FirstN(floats, columns - (vectors - 1) * lanes)), is_ragged(columns < vectors * lanes) {}

  HWY_INLINE Floats load(const float* line, int v) const {
    return v + 1 < vectors ? hn::LoadU(floats, line + v * lanes)
                           : hn::MaskedLoad(last, floats, line + v * lanes);
  }

  /// For the rows from `row` on, and the columns from `column` on.
  template <int rows>
  HWY_INLINE void finish(Floats (&sums)[rows][vectors], const Finish& finish, int64_t row,
                         int64_t column = 0) const {
    for (const auto [data, stride] : finish.addends) {
      FERRULE_EACH(r, rows)
      FERRULE_EACH(v, vectors) sums[r][v] += load(data + (row + r) * stride + column, v);
    }
    const int64_t stride = finish.c_stride;
    float* const c = finish.c + row * stride + column;
    if (finish.least != -infinity || finish.most != infinity) {
      const Floats least = all(finish.least), most = all(finish.most);
      FERRULE_EACH(r, rows) FERRULE_EACH(v, vectors) sums[r][v] = at_most(most, at_least(least, sums[r][v]));
    }
    FERRULE_EACH(r, rows) FERRULE_EACH(v, vectors) {
      if (v + 1 == vectors && is_ragged) {
        hn::BlendedStore(sums[r][v], last, floats, c + r * stride + v * lanes);
      } else {
        hn::StoreU(sums[r][v], floats, c + r * stride + v * lanes);
      }
    }
  }

  hn::Mask<Tag> last;
  bool is_ragged;
};

/// What a tile's last lines will touch has the whole loop in which to arrive.
template <int rows, int vectors>
HWY_INLINE void prefetch_results(const Finish& finish, int64_t row) {
  FERRULE_EACH(r, rows)
  FERRULE_EACH(v, vectors) __builtin_prefetch(finish.c + (row + r) * finish.c_stride + v * lanes);
  for (const auto [data, stride] : finish.addends) {
    if (stride == 0 || data == finish.c) continue;
    FERRULE_EACH(r, rows) FERRULE_EACH(v, vectors) __builtin_prefetch(data + (row + r) * stride + v * lanes);
  }
}

template <int rows, int vectors>
void multiply_tile(const PanelProduct& p, const Finish& finish, int64_t row, uintptr_t upcoming,
                   int64_t upcoming_step) {
  Floats sums[rows][vectors];
  FERRULE_EACH(r, rows) FERRULE_EACH(v, vectors) sums[r][v] = all(0);
  prefetch_results<rows, vectors>(finish, row);

  const float* a[rows];
  FERRULE_EACH(r, rows) a[r] = p.a + p.rows[row + r];
  const float* b = p.b;
  const Strip<vectors> strip(p.columns);
  if (p.depthwise) {
    for (const Run& tap : p.runs) {
      FERRULE_EACH(v, vectors) {
        const Floats weights = hn::LoadU(floats, b + v * lanes);
        FERRULE_EACH(r, rows) sums[r][v] = MulAdd(strip.load(a[r] + tap.offset, v), weights, sums[r][v]);
      }
      b += vectors * lanes;
    }
  } else {
    const auto step = [&](int64_t k) __attribute__((always_inline)) HWY_ATTR {
      Floats panel[vectors];
      FERRULE_EACH(v, vectors) panel[v] = hn::LoadU(floats, b + v * lanes);
      FERRULE_EACH(r, rows) {
        const Floats element = all(a[r][k]);
        FERRULE_EACH(v, vectors) sums[r][v] = MulAdd(element, panel[v], sums[r][v]);
      }
      b += vectors * lanes;
    };
    if (p.has_single_runs) {
      for (const Run& run : p.runs) step(run.offset);
    } else {
      for (const auto [offset, length] : p.runs) {
        for (int64_t k = offset; k != offset + length; ++k) {
          // The rows of a single vector leave no register for this.
          if (vectors > 1)
            __builtin_prefetch(std::bit_cast<const void*>(upcoming), 0, 2), upcoming += upcoming_step;
          step(k);
        }
      }
    }
  }
  strip.finish(sums, finish, row);
}

template <int... i>
constexpr auto tile_kernels(std::integer_sequence<int, i...> /*shapes*/) {
  return std::array{multiply_tile<std::min(i / panel_vectors + 1, tile_rows(i % panel_vectors + 1)),
                                  i % panel_vectors + 1>...};
}

/// The rows of the next tile. The last two share the shortfall, since one of a row or two cannot keep the
/// units busy.
HWY_INLINE int64_t next_rows(int64_t left, int64_t most) {
  return left >= 2 * most ? most : left > most ? (left + 1) / 2 : left;
}

void multiply_panel(const PanelProduct& p, const Finish& finish) {
  static constexpr auto kernels =
      tile_kernels(std::make_integer_sequence<int, tile_rows(1) * panel_vectors>());
  const int64_t all_rows = std::ssize(p.rows), vectors = (p.columns + lanes - 1) / lanes,
                most = tile_rows(vectors);
  int64_t depth = 0;
  for (const Run& run : p.runs) depth += run.length;
  const int64_t step =
      p.upcoming ? std::min<int64_t>(64, p.upcoming_bytes / ((all_rows + most - 1) / most * depth + 1) + 1)
                 : 0;
  auto upcoming = std::bit_cast<uintptr_t>(p.upcoming ? p.upcoming : p.b);
  for (int64_t row = 0, rows = 0; row < all_rows; row += rows, upcoming += step * depth) {
    rows = next_rows(all_rows - row, most);
    kernels[(rows - 1) * panel_vectors + vectors - 1](p, finish, row, upcoming, step);
  }
}

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

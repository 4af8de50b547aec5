// The micro-kernel for processors that can add in as many units again as they multiply. It uses Winograd's
// identity of 1968, which trades a multiplication for two additions:
//
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
//
// The last two terms belong to a row and to a column, so they are summed beforehand. Of each period of the
// depth, two steps are paired and the rest are not, which keeps both kinds of unit busy. The operands must be
// of like size, or one would be lost in the other: gemm/balanced.hpp sees to that.

#if HWY_TARGET <= HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

/// The power of two a little above a row's root mean square, with no square to overflow.
HWY_INLINE Floats row_scale(Floats total, Floats most, int64_t depth) {
  const Floats mean = hn::SumOfLanes(floats, total * all(1 / static_cast<float>(depth)));
  return hn::And(hn::Sqrt(hn::Min(mean, all(0x1p127F))) * hn::Sqrt(hn::MaxOfLanes(floats, most)),
                 all(infinity));
}

void balance_rows(const float* const* from, const float* factors, float* to, int64_t depth, RowTerms* terms) {
  constexpr int64_t stride = std::lcm(period, lanes);
  const int64_t end = (depth + stride - 1) / stride * stride;
  const auto place = [to](int r, int64_t at) { return to + at * woven_rows + r * lanes; };
  const float* row[woven_rows];
  Floats total[woven_rows], most[woven_rows], inverse[woven_rows], pairs[woven_rows];
  FERRULE_EACH(r, woven_rows) row[r] = from[r], total[r] = most[r] = pairs[r] = all(0);

  const auto take = [&](int r, int64_t at, Floats given) HWY_ATTR {
    const Floats x = given * hn::LoadU(floats, factors + at);
    total[r] += Abs(x), most[r] = hn::Max(most[r], Abs(x));
    hn::Store(x, floats, place(r, at));
  };
  int64_t at = 0;
  for (; at + lanes <= depth; at += lanes) {
    FERRULE_EACH(r, woven_rows) take(r, at, hn::LoadU(floats, row[r] + at));
  }
  for (; at < end; at += lanes) {
    const auto valid = hn::FirstN(floats, std::max<int64_t>(depth - at, 0));
    FERRULE_EACH(r, woven_rows) take(r, at, hn::MaskedLoad(valid, floats, row[r] + at));
  }
  FERRULE_EACH(r, woven_rows) {
    const Floats scale = row_scale(total[r], most[r], depth);
    terms[r].scale = hn::GetLane(scale), inverse[r] = IfThenZeroElse(scale == all(0), all(1) / scale);
  }

  for (at = 0; at < end; at += stride) {
    FERRULE_EACH(r, woven_rows) {
      pairs[r] = add_pairs(pairs[r], place(r, at), inverse[r]);
      FERRULE_EACH(v, stride / lanes) {
        float* const own = place(r, at + v * lanes);
        hn::Store(hn::Load(floats, own) * inverse[r], floats, own);
      }
    }
  }
  FERRULE_EACH(r, woven_rows)
  FERRULE_EACH(phase, period / 2) terms[r].pairs[phase] = pairs_of(pairs[r], phase);
}

template <int rows, int vectors>
void multiply_paired_tile(const PairedProduct& p, const Finish& finish, int64_t row, uintptr_t upcoming,
                          int64_t upcoming_step) {
  const RowTerms* terms = p.row_terms + row;
  Floats sums[rows][vectors];
  FERRULE_EACH(r, rows) FERRULE_EACH(v, vectors) {
    sums[r][v] = p.column_pairs
                     ? all(-terms[r].pairs[v % (period / 2)]) - hn::LoadU(floats, p.column_pairs + v * lanes)
                     : all(0);
  }
  prefetch_results<rows, vectors>(finish, row);

  const float* a[rows];
  FERRULE_EACH(r, rows) a[r] = p.a + (row + r) * p.a_stride;
  const float* b = p.b;
  for (int64_t k = 0; k != p.depth; k += depth_multiple, b += depth_multiple * vectors * lanes) {
    FERRULE_EACH(i, prefetches_in_steps)
    __builtin_prefetch(std::bit_cast<const void*>(upcoming), 0, 2), upcoming += upcoming_step;
    add_steps(sums, a, k, b);
  }
  FERRULE_EACH(r, rows) FERRULE_EACH(v, vectors) {
    sums[r][v] = sums[r][v] * hn::LoadU(floats, p.column_scales + v * lanes) * all(terms[r].scale);
  }
  Strip<vectors>(p.columns).finish(sums, finish, row);
}

template <int... i>
constexpr auto paired_kernels(std::integer_sequence<int, i...> /*shapes*/) {
  return std::array{multiply_paired_tile<std::min(i / panel_vectors + 1, paired_rows(i % panel_vectors + 1)),
                                         i % panel_vectors + 1>...};
}

void multiply_paired(const PairedProduct& p, const Finish& finish) {
  static constexpr auto kernels =
      paired_kernels(std::make_integer_sequence<int, paired_rows(1) * panel_vectors>());
  const int64_t vectors = (p.columns + lanes - 1) / lanes, most = paired_rows(vectors),
                steps = p.depth / depth_multiple * prefetches_in_steps;
  // What follows the piece in memory is needed next.
  const int64_t floats_of_b = p.depth * vectors * lanes;
  const int64_t step = std::min<int64_t>(64, 4 * floats_of_b / ((p.rows + most - 1) / most * steps) + 1);
  auto upcoming = std::bit_cast<uintptr_t>(p.b + floats_of_b);
  for (int64_t row = 0, rows = 0; row < p.rows; row += rows, upcoming += step * steps) {
    rows = woven_rows > 1 ? std::min(p.rows - row, most) : next_rows(p.rows - row, most);
    kernels[(rows - 1) * panel_vectors + vectors - 1](p, finish, row, upcoming, step);
  }
}

constexpr Pairing paired_product = {.period = period,
                                    .depth_multiple = depth_multiple,
                                    .woven_rows = woven_rows,
                                    .relative_depth = relative_depth,
                                    .relative_time = relative_time,
                                    .balance_rows = balance_rows,
                                    .multiply = multiply_paired};
constexpr const Pairing* pairing = &paired_product;

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#else
namespace ferrule::cpu::HWY_NAMESPACE {
constexpr const Pairing* pairing = nullptr;
}
#endif

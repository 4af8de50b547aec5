// The micro-kernel for processors that can add in as many units again as they multiply. It uses Winograd's
// identity of 1968, which trades a multiplication for two additions:
//
//   a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
//
// The last two terms belong to a row and to a column, so they are summed beforehand. Of each three steps of
// the depth, two are paired and one is not, which keeps both kinds of unit busy. The operands must be of like
// size, or one would be lost in the other: gemm/balanced.hpp sees to that.

#if HWY_TARGET <= HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

RowTerms balance_row(const float* from, const float* factors, float* to, int64_t depth) {
  Floats total = all(0), most = all(0);
  const auto take = [&](Floats given, int64_t at) HWY_ATTR {
    const Floats x = given * hn::LoadU(floats, factors + at);
    total += Abs(x), most = hn::Max(most, Abs(x));
    hn::Store(x, floats, to + at);
  };
  int64_t end = 0;
  for (; end + lanes <= depth; end += lanes) take(hn::LoadU(floats, from + end), end);
  for (; end < depth || end % Pairing::row_multiple != 0; end += lanes)
    take(hn::MaskedLoad(hn::FirstN(floats, std::max<int64_t>(depth - end, 0)), floats, from + end), end);

  // A little above the root mean square, with no square to overflow.
  const Floats mean = hn::SumOfLanes(floats, total * all(1 / static_cast<float>(depth)));
  const Floats size = hn::Sqrt(hn::Min(mean, all(0x1p127F))) * hn::Sqrt(hn::MaxOfLanes(floats, most));
  const Floats scale = hn::And(size, all(infinity));
  const Floats inverse = IfThenZeroElse(scale == all(0), all(1) / scale);
  Floats pairs = all(0);
  for (int64_t at = 0; at < end; at += Pairing::row_multiple) {
    Floats first, second, third;
    hn::LoadInterleaved3(floats, to + at, first, second, third);
    pairs = MulAdd(first * inverse, second * inverse, pairs);
    FERRULE_EACH(v, 3)
    hn::Store(hn::Load(floats, to + at + v * lanes) * inverse, floats, to + at + v * lanes);
  }
  return {hn::GetLane(scale), hn::GetLane(hn::SumOfLanes(floats, pairs))};
}

constexpr int paired_rows(int64_t vectors) { return vectors == 4 ? 5 : vectors == 3 ? 6 : 8; }

template <int rows, int vectors>
void multiply_paired_tile(const PairedProduct& p, const Finish& finish, int64_t row, uintptr_t upcoming,
                          int64_t upcoming_step) {
  const RowTerms* terms = p.row_terms + row;
  Floats sums[rows][vectors];
  FERRULE_EACH(r, rows) FERRULE_EACH(v, vectors) {
    sums[r][v] =
        p.column_pairs ? all(-terms[r].pairs) - hn::LoadU(floats, p.column_pairs + v * lanes) : all(0);
  }
  prefetch_results<rows, vectors>(finish, row);

  const float* a[rows];
  FERRULE_EACH(r, rows) a[r] = p.a + (row + r) * p.a_stride;
  const float* b = p.b;
  for (int64_t k = 0; k != p.depth; k += 3, b += 3 * vectors * lanes) {
    FERRULE_EACH(i, 2)
    __builtin_prefetch(std::bit_cast<const void*>(upcoming), 0, 2), upcoming += upcoming_step;
    Floats first[vectors], second[vectors];
    FERRULE_EACH(v, vectors) {
      first[v] = hn::LoadU(floats, b + v * lanes), second[v] = hn::LoadU(floats, b + (vectors + v) * lanes);
    }
    FERRULE_EACH(r, rows) {
      const Floats a0 = all(a[r][k]), a1 = all(a[r][k + 1]);
      FERRULE_EACH(v, vectors) sums[r][v] = MulAdd(a0 + second[v], a1 + first[v], sums[r][v]);
    }
    FERRULE_EACH(v, vectors) first[v] = hn::LoadU(floats, b + (2 * vectors + v) * lanes);
    FERRULE_EACH(r, rows) {
      const Floats a2 = all(a[r][k + 2]);
      FERRULE_EACH(v, vectors) sums[r][v] = MulAdd(a2, first[v], sums[r][v]);
    }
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
                steps = p.depth / 3 * 2;
  // What follows the piece in memory is needed next.
  const int64_t floats_of_b = p.depth * vectors * lanes;
  const int64_t step = std::min<int64_t>(64, 4 * floats_of_b / ((p.rows + most - 1) / most * steps) + 1);
  auto upcoming = std::bit_cast<uintptr_t>(p.b + floats_of_b);
  for (int64_t row = 0, rows = 0; row < p.rows; row += rows, upcoming += step * steps) {
    rows = next_rows(p.rows - row, most);
    kernels[(rows - 1) * panel_vectors + vectors - 1](p, finish, row, upcoming, step);
  }
}

constexpr Pairing pairing = {balance_row, multiply_paired};

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

// What the paired micro-kernel of pairs-inl.hpp does differently with 32 registers and with 16.

#if HWY_TARGET <= HWY_AVX2
HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {

#if HWY_TARGET <= HWY_AVX3
constexpr int period = 3, woven_rows = 1, depth_multiple = 3;
constexpr int prefetches_in_steps = 2, relative_depth = 1;
constexpr double relative_time = 0.8;

constexpr int paired_rows(int64_t vectors) { return vectors == 4 ? 5 : vectors == 3 ? 6 : 8; }

/// Adds the products of neighbours in `period` vectors of a row.
HWY_INLINE Floats add_pairs(Floats sum, const float* row, Floats factor) {
  Floats first, second, third;
  hn::LoadInterleaved3(floats, row, first, second, third);
  return MulAdd(first * factor, second * factor, sum);
}
HWY_INLINE float pairs_of(Floats sum, int /*phase*/) { return hn::GetLane(hn::SumOfLanes(floats, sum)); }

/// Adds `depth_multiple` steps from `k` on. Woven rows are found from the first.
template <int rows, int vectors>
HWY_INLINE void add_steps(Floats (&sums)[rows][vectors], const float* const (&a)[rows], int64_t k,
                          const float* b) {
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
#else
// Sixteen registers hold ten sums, two steps of the panel and two elements, which leaves none for the
// factors. So the panel's two vectors take turns: one uses the elements as they are, and then the other's
// factors replace them. A tile's rows are woven, since the first-level cache fetches one stream in time, and
// not five.
constexpr int period = 4, woven_rows = 5, depth_multiple = lanes;
constexpr int prefetches_in_steps = 1, relative_depth = 2;
constexpr double relative_time = 0.87;

constexpr int paired_rows(int64_t /*vectors*/) { return woven_rows; }

HWY_INLINE Floats add_pairs(Floats sum, const float* row, Floats factor) {
  const Floats x = hn::Load(floats, row) * factor;
  return MulAdd(x, hn::Reverse2(floats, x), sum);
}
HWY_INLINE float pairs_of(Floats sum, int phase) { return sum.raw[2 * phase] + sum.raw[2 * phase + period]; }

/// Two steps of one row, for two vectors. Left to itself, the compiler would run out of registers.
HWY_INLINE void add_two_steps(Floats& plain, Floats& paired, const float* a, const Floats (&of_plain)[2],
                              const Floats (&of_paired)[2]) {
  asm(R"(vbroadcastss %[a0], %%ymm14
         vbroadcastss %[a1], %%ymm15
         vfmadd231ps %[c0], %%ymm14, %[plain]
         vfmadd231ps %[c1], %%ymm15, %[plain]
         vaddps %[b1], %%ymm14, %%ymm14
         vaddps %[b0], %%ymm15, %%ymm15
         vfmadd231ps %%ymm14, %%ymm15, %[paired])"
      : [plain] "+&x"(plain.raw), [paired] "+x"(paired.raw)
      : [a0] "m"(a[0]), [a1] "m"(a[1]), [b0] "x"(of_paired[0].raw), [b1] "x"(of_paired[1].raw),
        [c0] "x"(of_plain[0].raw), [c1] "x"(of_plain[1].raw)
      : "xmm14", "xmm15");
}

template <int rows, int vectors>
HWY_INLINE void add_steps(Floats (&sums)[rows][vectors], const float* const (&a)[rows], int64_t k,
                          const float* b) {
  FERRULE_EACH(pair, depth_multiple / 2) {
    const int paired = pair % 2, plain = 1 - paired;
    Floats steps[vectors][2];
    FERRULE_EACH(i, 2)
    FERRULE_EACH(v, vectors) steps[v][i] = hn::LoadU(floats, b + ((2 * pair + i) * vectors + v) * lanes);
    FERRULE_EACH(r, rows) {
      const float* const own = a[0] + k * woven_rows + r * lanes + 2 * pair;
      if constexpr (vectors == 2) {
        add_two_steps(sums[r][plain], sums[r][paired], own, steps[plain], steps[paired]);
      } else if (paired == 0) {
        sums[r][0] = MulAdd(all(own[0]) + steps[0][1], all(own[1]) + steps[0][0], sums[r][0]);
      } else {
        sums[r][0] = MulAdd(all(own[1]), steps[0][1], MulAdd(all(own[0]), steps[0][0], sums[r][0]));
      }
    }
  }
}
#endif

}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

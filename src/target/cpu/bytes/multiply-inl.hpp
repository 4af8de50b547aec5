// The micro-kernel has the tile of simd/multiply-inl.hpp, and a quad of the depth in place of each float.

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE::bytes {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<int32_t>;
using Words = hn::Vec<Tag>;
constexpr Tag words;
constexpr hn::Rebind<uint8_t, Tag> codes;
constexpr int64_t lanes = hn::MaxLanes(words);
constexpr int panel_vectors = HWY_TARGET <= HWY_AVX3 ? 4 : 2;
constexpr int64_t panel_width = panel_vectors * lanes;

/// Adds to each lane the four products of its unsigned bytes in `a` and its signed ones in `b`.
template <bool vnni>
HWY_INLINE Words add_quads(Words sums, Words a, Words b) {
#if HWY_TARGET <= HWY_AVX2
  if constexpr (vnni) {
    // By name, since an intrinsic would need all of Highway compiled for one more target.
    if constexpr (lanes == 16) asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
    if constexpr (lanes == 8) asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(a.raw), "x"(b.raw));
    return sums;
  }
  // In pairs of 16 bits: the instruction that multiplies bytes saturates.
  const hn::Repartition<int16_t, Tag> pairs;
  const auto low = hn::Set(pairs, 0xff), left = hn::BitCast(pairs, a), right = hn::BitCast(pairs, b);
  Words unused = hn::Zero(words);
  sums = hn::ReorderWidenMulAccumulate(words, left & low, hn::ShiftRight<8>(hn::ShiftLeft<8>(right)), sums,
                                       unused);
  return hn::ReorderWidenMulAccumulate(words, hn::ShiftRight<8>(left) & low, hn::ShiftRight<8>(right), sums,
                                       unused);
#else
  for (int shift = 0; shift < 32; shift += 8) {
    const Words left = hn::And(hn::ShiftRightSame(a, shift), hn::Set(words, 0xff));
    sums = sums + left * hn::ShiftRight<24>(hn::ShiftLeftSame(b, 24 - shift));
  }
  return sums;
#endif
}

HWY_INLINE Words load_quads(const int8_t* from) {
  return hn::LoadU(words, reinterpret_cast<const int32_t*>(from));
}

template <bool vnni, int rows, int vectors>
void multiply_tile(const ByteProduct& p, int64_t row, uintptr_t upcoming, int64_t upcoming_step) {
  Words sums[rows][vectors];
  FERRULE_EACH(r, rows) FERRULE_EACH(v, vectors) sums[r][v] = hn::LoadU(words, p.start + v * lanes);
  const uint8_t* a[rows];
  FERRULE_EACH(r, rows) a[r] = p.a + p.rows[row + r];
  const int8_t* b = p.b;
  for (const auto [offset, length] : p.runs) {
    for (int64_t k = offset; k != offset + length; k += quad, b += vectors * lanes * quad) {
      __builtin_prefetch(std::bit_cast<const void*>(upcoming), 0, 2), upcoming += upcoming_step;
      Words panel[vectors];
      FERRULE_EACH(v, vectors) panel[v] = load_quads(b + v * lanes * quad);
      FERRULE_EACH(r, rows) {
        int32_t four = 0;
        std::memcpy(&four, a[r] + k, quad);
        const Words left = hn::Set(words, four);
        FERRULE_EACH(v, vectors) sums[r][v] = add_quads<vnni>(sums[r][v], left, panel[v]);
      }
    }
  }
  int32_t* const out = p.sums + row * panel_width;
  FERRULE_EACH(r, rows)
  FERRULE_EACH(v, vectors) hn::StoreU(sums[r][v], words, out + r * panel_width + v * lanes);
}

template <bool vnni, int rows>
HWY_INLINE void multiply_channels(const ByteProduct& p, int64_t row, int64_t width) {
  for (int64_t column = 0; column < width; column += lanes) {
    Words sums[rows];
    FERRULE_EACH(r, rows) sums[r] = hn::LoadU(words, p.start + column);
    const int8_t* b = p.b + column * quad;
    for (const Run& tap : p.runs) {
      const Words weights = load_quads(std::exchange(b, b + width * quad));
      const uint8_t* const a = p.a + tap.offset + column;
      FERRULE_EACH(r, rows) {
        sums[r] =
            add_quads<vnni>(sums[r], hn::PromoteTo(words, hn::LoadU(codes, a + p.rows[row + r])), weights);
      }
    }
    FERRULE_EACH(r, rows) hn::StoreU(sums[r], words, p.sums + (row + r) * panel_width + column);
  }
}

/// Without VNNI, each operand takes two registers.
constexpr int tile_rows(bool vnni) { return vnni ? 6 : 4; }

template <bool vnni, int... i>
constexpr auto tile_kernels(std::integer_sequence<int, i...> /*shapes*/) {
  return std::array{multiply_tile<vnni, i / panel_vectors + 1, i % panel_vectors + 1>...};
}

template <bool vnni>
void multiply(const ByteProduct& p) {
  constexpr int64_t most = tile_rows(vnni);
  const int64_t all_rows = std::ssize(p.rows), vectors = (p.columns + lanes - 1) / lanes;
  if (p.depthwise) {
    int64_t row = 0;
    for (; row + most <= all_rows; row += most) multiply_channels<vnni, most>(p, row, vectors * lanes);
    for (; row < all_rows; ++row) multiply_channels<vnni, 1>(p, row, vectors * lanes);
    return;
  }
  static constexpr auto kernels = tile_kernels<vnni>(std::make_integer_sequence<int, most * panel_vectors>());
  int64_t quads = 0;
  for (const Run& run : p.runs) quads += run.length / quad;
  const int64_t tiles = (all_rows + most - 1) / most;
  const int64_t step = p.upcoming ? std::min<int64_t>(64, p.upcoming_bytes / (tiles * quads) + 1) : 0;
  auto upcoming = std::bit_cast<uintptr_t>(p.upcoming ? p.upcoming : p.b);
  for (int64_t row = 0, rows = 0; row < all_rows; row += rows, upcoming += step * quads) {
    // The last two tiles share the shortfall.
    const int64_t left = all_rows - row;
    rows = left >= 2 * most ? most : left > most ? (left + 1) / 2 : left;
    kernels[(rows - 1) * panel_vectors + vectors - 1](p, row, upcoming, step);
  }
}

}  // namespace ferrule::cpu::HWY_NAMESPACE::bytes
HWY_AFTER_NAMESPACE();

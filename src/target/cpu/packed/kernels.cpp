// Highway includes this file once for each instruction set, as it does simd/simd.cpp.
#include "target/cpu/packed/kernels.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"

#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL)
#define HWY_IS_DEBUG_BUILD 0
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "target/cpu/packed/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

// NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is a name being declared.
#define FERRULE_EACH(i, count) HWY_UNROLL(8) for (int i = 0; i < (count); ++i)

HWY_BEFORE_NAMESPACE();
namespace ferrule::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> floats;
constexpr hn::ScalableTag<int32_t> ints;
constexpr hn::ScalableTag<uint32_t> words;
using Floats = hn::Vec<decltype(floats)>;
using Words = hn::Vec<decltype(words)>;

constexpr int64_t lanes = hn::MaxLanes(floats);
constexpr int vectors = HWY_TARGET <= HWY_AVX3 ? 4 : 2, tile_rows = 4;
constexpr int64_t panel_width = vectors * lanes, line_bytes = 4 * panel_width;

HWY_INLINE Floats all(float x) { return hn::Set(floats, x); }
HWY_INLINE Floats to_floats(Words x) { return hn::ConvertTo(floats, hn::BitCast(ints, x)); }

template <class T>
HWY_INLINE hn::Vec<hn::Rebind<T, decltype(floats)>> load(const std::byte* line, int vector) {
  return hn::LoadU(hn::Rebind<T, decltype(floats)>(), reinterpret_cast<const T*>(line) + vector * lanes);
}

/// Returns the next line.
HWY_INLINE const std::byte* load_line(const std::byte* line, DType dtype, Floats (&to)[vectors]) {
  switch (dtype) {
    case DType::F32: FERRULE_EACH(v, vectors) to[v] = load<float>(line, v); return line + 4 * panel_width;
    case DType::U8:
      FERRULE_EACH(v, vectors) to[v] = to_floats(hn::PromoteTo(words, load<uint8_t>(line, v)));
      return line + panel_width;
    case DType::BF16:
      FERRULE_EACH(v, vectors)
      to[v] = hn::BitCast(floats, hn::ShiftLeft<16>(hn::PromoteTo(words, load<uint16_t>(line, v))));
      return line + 2 * panel_width;
    default:
      FERRULE_EACH(v, vectors) to[v] = hn::PromoteTo(floats, load<hwy::float16_t>(line, v));
      return line + 2 * panel_width;
  }
}

struct Factors {
  HWY_INLINE Factors(const WeightFormat& format, const std::byte* group) {
    end = load_line(group + format.code_words() * line_bytes, format.scale, scale);
    for (Floats& each : zero) each = all(static_cast<float>(format.middle()));
    if (!format.symmetric) end = load_line(end, format.zero, zero);
    if constexpr (panel_width % 4 != 0) end += (group - end) & 3;
  }

  Floats scale[vectors], zero[vectors];
  const std::byte* end;
};

/// The processor's own prefetcher stops at each page, and keeps too few lines under way to fill one core's
/// share of the bandwidth.
HWY_INLINE void prefetch_past(const std::byte* line) {
  constexpr uintptr_t distance = 4096;
  FERRULE_EACH(i, (line_bytes + 63) / 64)
  __builtin_prefetch(std::bit_cast<const void*>(std::bit_cast<uintptr_t>(line) + distance + 64 * i), 0, 2);
}

/// Where a word's code `j` starts.
constexpr int bit_of(int bits, int j) { return 8 * (j % 4) + (bits == 4 ? j / 4 * 4 : 0); }
/// All codes but the top one are masked and left where they are, which spares a shift.
constexpr float excess_of(int bits, int j) {
  return bit_of(bits, j) + bits == 32 ? 1.0F : static_cast<float>(1 << bit_of(bits, j));
}

/// Code `j`, times its excess.
template <int bits>
HWY_INLINE Floats raised_code(Words word, int j) {
  const int bit = bit_of(bits, j);
  return to_floats(bit + bits == 32 ? hn::ShiftRight<32 - bits>(word)
                                    : word & hn::Set(words, ((1U << bits) - 1) << bit));
}

template <int bits>
struct Exact {
  using Element = float;
  using Sums = Floats;
  static constexpr int64_t longest_stretch = WeightFormat::most_group, in_word = 32 / bits;

  static HWY_INLINE Sums none() { return all(0); }
  static HWY_INLINE Floats total(Sums sums, float /*unit*/) { return sums; }

  template <int rows>
  static HWY_INLINE void add(Sums (&sums)[rows][vectors], const std::byte* line, const float* x,
                             int64_t pitch) {
    FERRULE_EACH(j, in_word) {
      Floats codes[vectors];
      FERRULE_EACH(v, vectors) codes[v] = raised_code<bits>(load<uint32_t>(line, v), j);
      FERRULE_EACH(r, rows)
      FERRULE_EACH(v, vectors) sums[r][v] = hn::MulAdd(codes[v], all(x[r * pitch + j]), sums[r][v]);
    }
  }
};

/// Divides each element by the excess of the codes that it will meet.
void prepare_exact(std::span<const float> x, int64_t length, int64_t bits, const CodeRows& to) {
  constexpr int64_t period = WeightFormat::least_group;
  float shares[period];
  for (int j = 0; j < period; ++j)
    shares[j] = 1 / excess_of(static_cast<int>(bits), j % static_cast<int>(32 / bits));
  auto* const elements = reinterpret_cast<float*>(to.elements);
  for (int64_t first = 0, number = 0; first < std::ssize(x); first += length, ++number) {
    Floats sum = all(0);
    for (int64_t k = first; k < first + length; k += lanes) {
      const Floats some = hn::LoadU(floats, &x[k]);
      hn::StoreU(some * hn::LoadU(floats, shares + k % period), floats, elements + k);
      sum += some;
    }
    to.stretches[number] = {1, hn::GetLane(hn::SumOfLanes(floats, sum))};
  }
}

template <class Way, int rows>
void multiply_tile(const CodePanel& panel, const CodeRows& left, float* results) {
  const WeightFormat format = panel.format;
  const int64_t length = std::min(format.group, Way::longest_stretch), lines = length / Way::in_word,
                pitch = left.pitch / int64_t{sizeof(typename Way::Element)};
  const auto* x = reinterpret_cast<const typename Way::Element*>(left.elements);
  const StretchOfRow* stretch = left.stretches;
  Floats totals[rows][vectors];
  FERRULE_EACH(r, rows) FERRULE_EACH(v, vectors) totals[r][v] = all(0);

  const std::byte* line = panel.first;
  for (int64_t g = 0; g < panel.groups; ++g) {
    const std::byte *const group = line, *next = nullptr;
    for (int64_t k = 0; k < format.group; k += length, ++stretch) {
      typename Way::Sums sums[rows][vectors];
      FERRULE_EACH(r, rows) FERRULE_EACH(v, vectors) sums[r][v] = Way::none();
      for (int64_t i = 0; i < lines; ++i, line += line_bytes, x += Way::in_word) {
        prefetch_past(line);
        Way::add(sums, line, x, pitch);
      }
      const Factors factors(format, group);
      next = factors.end;
      FERRULE_EACH(r, rows) {
        const auto [unit, sum] = stretch[r * left.stretch_pitch];
        FERRULE_EACH(v, vectors) {
          const Floats centered = hn::NegMulAdd(factors.zero[v], all(sum), Way::total(sums[r][v], unit));
          totals[r][v] = hn::MulAdd(centered, factors.scale[v], totals[r][v]);
        }
      }
    }
    for (; line < next; line += line_bytes) prefetch_past(line);
    line = next;
  }
  FERRULE_EACH(r, rows)
  FERRULE_EACH(v, vectors) hn::Store(totals[r][v], floats, results + r * panel_width + v * lanes);
}

template <class Way>
void multiply(const CodePanel& panel, const CodeRows& rows, int64_t count, float* sums) {
  constexpr std::array tiles = {multiply_tile<Way, 1>, multiply_tile<Way, 2>, multiply_tile<Way, 3>,
                                multiply_tile<Way, tile_rows>};
  for (int64_t row = 0; row < count; row += tile_rows)
    tiles[std::min<int64_t>(count - row, tile_rows) - 1](panel, rows.from(row), sums + row * panel_width);
}

void multiply_exact(const CodePanel& panel, const CodeRows& rows, int64_t count, float* sums) {
  (panel.format.bits == 4 ? multiply<Exact<4>> : multiply<Exact<8>>)(panel, rows, count, sums);
}

#if HWY_TARGET <= HWY_AVX2

constexpr hn::ScalableTag<int16_t> shorts;

struct Coarse {
  using Element = int8_t;
  using Sums = hn::Vec<decltype(shorts)>;
  /// A lane of 16 bits then sums 16 products of at most 15 x 127.
  static constexpr int64_t longest_stretch = 32, in_word = 8;

  // Highway has these two only from 1.1 on.
#if HWY_TARGET == HWY_AVX2
  static HWY_INLINE Sums pair_products(Words codes, Words x) {
    return {_mm256_maddubs_epi16(codes.raw, x.raw)};
  }
  static HWY_INLINE Words pair_sums(Sums x) { return {_mm256_madd_epi16(x.raw, hn::Set(shorts, 1).raw)}; }
#else
  static HWY_INLINE Sums pair_products(Words codes, Words x) {
    return {_mm512_maddubs_epi16(codes.raw, x.raw)};
  }
  static HWY_INLINE Words pair_sums(Sums x) { return {_mm512_madd_epi16(x.raw, hn::Set(shorts, 1).raw)}; }
#endif

  static HWY_INLINE Sums none() { return hn::Zero(shorts); }
  static HWY_INLINE Floats total(Sums sums, float unit) { return to_floats(pair_sums(sums)) * all(unit); }

  template <int rows>
  static HWY_INLINE void add(Sums (&sums)[rows][vectors], const std::byte* line, const int8_t* x,
                             int64_t pitch) {
    FERRULE_EACH(half, 2) {
      Words codes[vectors];
      FERRULE_EACH(v, vectors) {
        const Words word = load<uint32_t>(line, v);
        codes[v] = (half == 0 ? word : hn::ShiftRight<4>(word)) & hn::Set(words, 0x0f0f0f0f);
      }
      FERRULE_EACH(r, rows) {
        uint32_t four = 0;
        std::memcpy(&four, x + r * pitch + 4 * half, sizeof(four));
        FERRULE_EACH(v, vectors) sums[r][v] += pair_products(codes[v], hn::Set(words, four));
      }
    }
  }
};

void prepare_coarse(std::span<const float> x, int64_t length, int64_t /*bits*/, const CodeRows& to) {
  constexpr hn::Rebind<int8_t, decltype(floats)> bytes;
  auto* const elements = reinterpret_cast<int8_t*>(to.elements);
  for (int64_t first = 0, number = 0; first < std::ssize(x); first += length, ++number) {
    Floats largest = all(0x1p-100F), sum = all(0);
    for (int64_t k = first; k < first + length; k += lanes)
      largest = hn::Max(hn::Abs(hn::LoadU(floats, &x[k])), largest);
    const float unit = hn::GetLane(hn::MaxOfLanes(floats, largest)) / 127;
    for (int64_t k = first; k < first + length; k += lanes) {
      const Floats rounded = hn::Round(hn::LoadU(floats, &x[k]) * all(1 / unit));
      hn::StoreU(hn::DemoteTo(bytes, hn::ConvertTo(ints, rounded)), bytes, elements + k);
      // A NaN or an infinity lives on here.
      sum += rounded;
    }
    to.stretches[number] = {unit, unit * hn::GetLane(hn::SumOfLanes(floats, sum))};
  }
}

constexpr CodeKernel coarse = {1, Coarse::longest_stretch, prepare_coarse, multiply<Coarse>};
#else
constexpr CodeKernel coarse = {};
#endif

template <int bits>
void expand_codes(const CodePanel& panel, int64_t width, float* weights) {
  const WeightFormat format = panel.format;
  const std::byte* line = panel.first;
  for (int64_t g = 0; g < panel.groups; ++g) {
    const Factors factors(format, line);
    for (int64_t i = 0; i < format.code_words(); ++i, line += line_bytes) {
      FERRULE_EACH(j, 32 / bits) {
        FERRULE_EACH(v, vectors) {
          const Floats centered = hn::MulSub(raised_code<bits>(load<uint32_t>(line, v), j),
                                             all(1 / excess_of(bits, j)), factors.zero[v]);
          if (v * lanes < width) hn::StoreU(centered * factors.scale[v], floats, weights + v * lanes);
        }
        weights += width;
      }
    }
    line = factors.end;
  }
}

void expand(const CodePanel& panel, int64_t width, float* weights) {
  (panel.format.bits == 4 ? expand_codes<4> : expand_codes<8>)(panel, width, weights);
}

constexpr PackedKernels kernels = {
    {sizeof(float), WeightFormat::most_group, prepare_exact, multiply_exact}, coarse, expand};

}  // namespace
}  // namespace ferrule::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ferrule::cpu {

const PackedKernels& packed_kernels(const Simd& simd) {
#if HWY_TARGETS & HWY_AVX3
  if (simd.panel_width == N_AVX3::panel_width) return N_AVX3::kernels;
#endif
#if HWY_TARGETS & HWY_AVX2
  if (simd.panel_width == N_AVX2::panel_width) return N_AVX2::kernels;
#endif
  FERRULE_ASSERT(simd.panel_width == HWY_STATIC_DISPATCH(panel_width));
  return HWY_STATIC_DISPATCH(kernels);
}

}  // namespace ferrule::cpu
#endif

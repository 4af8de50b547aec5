// A conversion passes, a block at a time, through the one wide type that holds its source exactly. That makes
// four readers and writers for each type, not one converter for each pair.
#include "base/convert.hpp"

#include <immintrin.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/error.hpp"
#include "base/storage_types.hpp"

namespace ferrule {
namespace {

/// Rounds to float, toward an odd significand, after which a second rounding is as good as a direct one.
template <class Wide>
float round_to_odd(Wide wide) {
  const auto nearest = static_cast<float>(wide);
  if constexpr (std::is_same_v<Wide, float>) return nearest;
  using Exact = std::conditional_t<std::is_integral_v<Wide>, long double, double>;
  const auto exact = static_cast<Exact>(wide);
  if (nearest == exact || std::isnan(nearest)) return nearest;
  const uint32_t toward_zero = std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(exact));
  return std::bit_cast<float>(toward_zero | 1);
}

struct Half {
  uint16_t bits;

  static Half from(float value) {
    const uint32_t sign = std::bit_cast<uint32_t>(value) >> 16 & 0x8000;
    const float size = std::abs(value);
    const auto wide = std::bit_cast<uint32_t>(size);
    uint32_t narrow = 0;
    if (!(size < 65520)) {
      narrow = std::isnan(size) ? 0x7e00 : 0x7c00;
    } else if (size < 0x1p-14f) {
      // The last place of 0.5f is half's smallest step, so the addition does the rounding.
      narrow = std::bit_cast<uint32_t>(size + 0.5f) - std::bit_cast<uint32_t>(0.5f);
    } else {
      narrow = (wide - (112u << 23) + 0xfff + (wide >> 13 & 1)) >> 13;
    }
    return {static_cast<uint16_t>(sign | narrow)};
  }

  explicit operator float() const {
    const uint32_t size = bits & 0x7fffu;
    const float magnitude = size >= 0x7c00  ? std::bit_cast<float>(size << 13 | 0x7f800000)
                            : size >= 0x400 ? std::bit_cast<float>((size << 13) + (112u << 23))
                                            : static_cast<float>(size) * 0x1p-24f;
    return (bits & 0x8000) != 0 ? -magnitude : magnitude;
  }
};

struct BFloat {
  uint16_t bits;

  static BFloat from(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const uint32_t rounded = std::isnan(value) ? wide | 0x400000 : wide + 0x7fff + (wide >> 16 & 1);
    return {static_cast<uint16_t>(rounded >> 16)};
  }

  explicit operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }
};

template <class To, class Wide>
To narrowed(Wide wide) {
  if constexpr (std::is_class_v<To>) {
    return To::from(round_to_odd(wide));
  } else if constexpr (std::is_same_v<To, bool>) {
    return wide != 0;
  } else if constexpr (std::is_integral_v<To> && std::is_floating_point_v<Wide>) {
    using Limits = std::numeric_limits<To>;
    if (std::isnan(wide)) return 0;
    if (wide <= static_cast<Wide>(Limits::min())) return Limits::min();
    if (wide >= static_cast<Wide>(Limits::max())) return Limits::max();
    return static_cast<To>(wide);
  } else {
    return static_cast<To>(wide);
  }
}

template <class Visitor>
void with_element_type(DType type, Visitor visit) {
  switch (type) {
    case DType::Bool: return visit(bool{});
    case DType::I8: return visit(int8_t{});
    case DType::I16: return visit(int16_t{});
    case DType::I32: return visit(int32_t{});
    case DType::I64: return visit(int64_t{});
    case DType::U8: return visit(uint8_t{});
    case DType::U16: return visit(uint16_t{});
    case DType::U32: return visit(uint32_t{});
    case DType::U64: return visit(uint64_t{});
    case DType::F16: return visit(Half{});
    case DType::BF16: return visit(BFloat{});
    case DType::F32: return visit(float{});
    case DType::F64: return visit(double{});
    default: FERRULE_UNREACHABLE();
  }
}

template <class Wide>
void write_codes(DType to, const Wide* source, uint8_t* codes, int64_t count) {
  if (is_float(to)) {
    const FloatFormat& format = float_format(to);
    for (int64_t i = 0; i < count; ++i) codes[i] = encode_float(format, round_to_odd(source[i]));
    return;
  }
  const int mask = (1 << bit_width(to)) - 1, lowest = is_signed_integer(to) ? -(mask + 1) / 2 : 0;
  for (int64_t i = 0; i < count; ++i) {
    const int value = narrowed<int>(source[i]);
    codes[i] = (std::is_integral_v<Wide> ? value : std::clamp(value, lowest, lowest + mask)) & mask;
  }
}

template <class Wide>
void write_as(DType to, const Wide* source, void* destination, int64_t count) {
  if (is_storage_type(to)) return write_codes(to, source, static_cast<uint8_t*>(destination), count);
  with_element_type(to, [&]<class To>(To) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) static_cast<To*>(destination)[i] = narrowed<To>(source[i]);
  });
}

template <class Wide, class From, class Widen>
void convert_through(const From* source, Widen widen, DType to, std::byte* destination, int64_t count) {
  constexpr int64_t block = 512;
  Wide wide[block];
  for (int64_t first = 0; first < count; first += block) {
    const int64_t size = std::min(block, count - first);
#pragma omp simd
    for (int64_t i = 0; i < size; ++i) wide[i] = widen(source[first + i]);
    write_as(to, wide, destination + byte_size(to, first), size);
  }
}

void convert_codes(DType from, const uint8_t* codes, DType to, std::byte* destination, int64_t count) {
  if (is_float(from)) {
    const auto widen = [&format = float_format(from)](uint8_t code) { return decode_float(format, code); };
    return convert_through<float>(codes, widen, to, destination, count);
  }
  const auto widen = [bits = bit_width(from), is_signed = is_signed_integer(from)](uint8_t code) {
    return decode_integer(bits, is_signed, code);
  };
  convert_through<int64_t>(codes, widen, to, destination, count);
}

template <class From>
void convert_from(const From* source, DType to, std::byte* destination, int64_t count) {
  if constexpr (sizeof(From) == 8 || std::is_same_v<From, float>) {
    write_as(to, source, destination, count);
  } else {
    using Wide = std::conditional_t<std::is_class_v<From>, float, int64_t>;
    const auto widen = [](From element) { return static_cast<Wide>(element); };
    convert_through<Wide>(source, widen, to, destination, count);
  }
}

/// Most weights of a --fp16 model take this way. Returns how many elements it converted.
[[gnu::target("avx,f16c")]] int64_t convert_with_f16c(DType from, const void* source, void* destination,
                                                      int64_t count) {
  for (int64_t i = 0; i < count / 8; ++i) {
    if (from == DType::F32) {
      const __m256 wide = _mm256_loadu_ps(static_cast<const float*>(source) + 8 * i);
      _mm_storeu_si128(static_cast<__m128i*>(destination) + i,
                       _mm256_cvtps_ph(wide, _MM_FROUND_TO_NEAREST_INT));
    } else {
      const __m128i narrow = _mm_loadu_si128(static_cast<const __m128i*>(source) + i);
      _mm256_storeu_ps(static_cast<float*>(destination) + 8 * i, _mm256_cvtph_ps(narrow));
    }
  }
  return count / 8 * 8;
}

}  // namespace

void convert(DType from, const void* source, DType to, void* destination, int64_t count) {
  if (count == 0) return;
  if (from == to) {
    std::memcpy(destination, source, byte_size(to, count));
    return;
  }
  if (is_storage_type(from))
    return convert_codes(from, static_cast<const uint8_t*>(source), to, static_cast<std::byte*>(destination),
                         count);
  const bool half_and_float = std::min(from, to) == DType::F16 && std::max(from, to) == DType::F32;
  const int64_t done = half_and_float && __builtin_cpu_supports("f16c")
                           ? convert_with_f16c(from, source, destination, count)
                           : 0;
  with_element_type(from, [&]<class From>(From) {
    convert_from(static_cast<const From*>(source) + done, to,
                 static_cast<std::byte*>(destination) + byte_size(to, done), count - done);
  });
}

}  // namespace ferrule

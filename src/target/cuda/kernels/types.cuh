// Element types and short vectors. Like every file here it includes no CUDA or C++ header: NVRTC would spend
// longer parsing one than compiling a kernel.
#pragma once

#ifdef FERRULE_EMULATED
#define FERRULE_DEVICE inline
#define FERRULE_UNROLL
#define FERRULE_ROLL
#else
#define FERRULE_DEVICE __device__ __forceinline__
#define FERRULE_UNROLL _Pragma("unroll")
#define FERRULE_ROLL _Pragma("unroll 1")
#endif

namespace ferrule::device {

using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned;
using u64 = unsigned long long;
using f32 = float;
using f64 = double;

// A narrow float is a struct T with `f32 decode(T)` and `void encode(f32, T&)` beside it. Those two give it
// every conversion and math function.
struct f16 {
  u16 bits;
};
struct bf16 {
  u16 bits;
};

namespace detail {

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;

template <int Bytes>
auto unsigned_of_size() {
  if constexpr (Bytes == 1) {
    return u8();
  } else if constexpr (Bytes == 2) {
    return u16();
  } else if constexpr (Bytes == 4) {
    return u32();
  } else {
    return u64();
  }
}

template <class T, int N, int Bytes = sizeof(T) * N>
constexpr int vector_alignment = (Bytes & (Bytes - 1)) != 0 ? alignof(T) : (Bytes < 16 ? Bytes : 16);

}  // namespace detail

/// Aligned so that loading one of up to 16 bytes is one instruction.
template <class T, int N>
struct alignas(detail::vector_alignment<T, N>) Vec {
  T lanes[N];

  FERRULE_DEVICE constexpr T& operator[](int i) { return lanes[i]; }
  FERRULE_DEVICE constexpr const T& operator[](int i) const { return lanes[i]; }
};

using f16x2 = Vec<f16, 2>;
using bf16x2 = Vec<bf16, 2>;

/// 0 for a scalar.
template <class T>
constexpr int lane_count = 0;
template <class T, int N>
constexpr int lane_count<Vec<T, N>> = N;

template <class A, class B>
concept Same = detail::is_same<A, B>;
template <class T>
concept Real = Same<T, f32> || Same<T, f64>;
template <class T>
concept Narrow = __is_class(T) && lane_count<T> == 0;
/// Includes bool.
template <class T>
concept Integer = !__is_class(T) && !Real<T>;

/// The unsigned integer as wide as T.
template <class T>
using Bits = decltype(detail::unsigned_of_size<sizeof(T)>());

template <class To, class From>
FERRULE_DEVICE To bit_cast(From x) {
  static_assert(sizeof(To) == sizeof(From));
  To result;
  memcpy(&result, &x, sizeof(To));
  return result;
}

template <class T>
FERRULE_DEVICE T from_bits(Bits<T> bits) {
  return bit_cast<T>(bits);
}

template <int N, class T>
FERRULE_DEVICE Vec<T, N> splat(T x) {
  Vec<T, N> result;
  FERRULE_UNROLL
  for (int i = 0; i < N; ++i) result[i] = x;
  return result;
}

}  // namespace ferrule::device

#include "target/cpu/simd/copy.hpp"

#include <xmmintrin.h>

#include <algorithm>
#include <cstring>

#include "base/convert.hpp"

namespace ferrule::cpu {
namespace {

constexpr std::byte zero[sizeof(double)] = {};

/// Calls `body` with the element's width as a constant, so that its memcpy is one move.
template <class Body>
void with_width(int64_t width, Body body) {
  switch (width) {
    case 1: return body(std::integral_constant<int64_t, 1>());
    case 2: return body(std::integral_constant<int64_t, 2>());
    case 4: return body(std::integral_constant<int64_t, 4>());
    default: return body(std::integral_constant<int64_t, 8>());
  }
}

void move(Elements from, int64_t from_stride, std::byte* to, int64_t to_stride, int64_t count) {
  const std::byte* source = from.data();
  if (from_stride == 1 && to_stride == 1) {
    std::memcpy(to, source, count * from.width());
    return;
  }
  if (from.width() == sizeof(float) && from_stride == 2 && to_stride == 1) {
    // The last group is left to the loop below, since this reads one element beyond it.
    for (; count > 4; count -= 4, source += 8 * sizeof(float), to += 4 * sizeof(float)) {
      const auto* pairs = reinterpret_cast<const float*>(source);
      _mm_storeu_ps(reinterpret_cast<float*>(to),
                    _mm_shuffle_ps(_mm_loadu_ps(pairs), _mm_loadu_ps(pairs + 4), 0x88));
    }
  }
  with_width(from.width(), [=](auto width) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) {
      std::memmove(to + i * to_stride * width, source + i * from_stride * width, width);
    }
  });
}

void convert_dense(const Simd& simd, Elements from, Elements to, int64_t count) {
  if (const ConvertKernel kernel = simd.conversion(from.dtype(), to.dtype())) {
    kernel(from.data(), to.data(), count);
  } else {
    convert(from.dtype(), from.data(), to.dtype(), to.data(), count);
  }
}

}  // namespace

void copy_elements(const Simd& simd, Elements from, int64_t from_stride, Elements to, int64_t to_stride,
                   int64_t count) {
  if (from.dtype() == to.dtype()) return move(from, from_stride, to.data(), to_stride, count);
  if (from_stride == 1 && to_stride == 1) return convert_dense(simd, from, to, count);
  constexpr int64_t chunk = 256;
  alignas(64) std::byte gathered[chunk * sizeof(double)], converted[chunk * sizeof(double)];
  for (int64_t done = 0; done < count; done += chunk) {
    const int64_t size = std::min(chunk, count - done);
    move(from + done * from_stride, from_stride, gathered, 1, size);
    convert_dense(simd, from.at(gathered), to.at(converted), size);
    move(to.at(converted), 1, (to + done * to_stride).data(), to_stride, size);
  }
}

void copy_lines(const Simd& simd, Elements from, int64_t from_stride, Elements to, int64_t to_stride,
                int64_t lines, int64_t length) {
  if (to_stride == length && lines > 0 && (from_stride == length || from_stride == 0)) {
    // A repeated line doubles until it fills the space.
    const int64_t total = lines * length, given = from_stride == 0 ? length : total;
    copy_elements(simd, from, to, given);
    for (int64_t done = given; done < total; done *= 2)
      copy_elements(simd, to, to + done, std::min(done, total - done));
    return;
  }
  const bool same_type = from.dtype() == to.dtype();
  const ConvertKernel kernel = simd.conversion(from.dtype(), to.dtype());
  const int64_t from_bytes = from_stride * from.width(), to_bytes = to_stride * to.width();
  for (int64_t line = 0; line < lines; ++line) {
    const std::byte* source = from.data() + line * from_bytes;
    std::byte* destination = to.data() + line * to_bytes;
    if (same_type) {
      std::memcpy(destination, source, length * to.width());
    } else if (kernel) {
      kernel(source, destination, length);
    } else {
      convert(from.dtype(), source, to.dtype(), destination, length);
    }
  }
}

void gather_elements(Elements from, const int64_t* offsets, void* to, int64_t count) {
  with_width(from.width(), [=](auto width) {
    for (int64_t i = 0; i < count; ++i) {
      const std::byte* source = offsets[i] < 0 ? zero : from.data() + offsets[i] * width;
      std::memcpy(static_cast<std::byte*>(to) + i * width, source, width);
    }
  });
}

void scatter_elements(const void* from, Elements to, const int64_t* offsets, int64_t count) {
  with_width(to.width(), [=](auto width) {
    for (int64_t i = 0; i < count; ++i) {
      std::memcpy(to.data() + offsets[i] * width, static_cast<const std::byte*>(from) + i * width, width);
    }
  });
}

}  // namespace ferrule::cpu

// Moving elements between types and strides.
#pragma once

#include <cstddef>

#include "target/cpu/simd/simd.hpp"

namespace ferrule::cpu {

/// A typed address, in steps of elements.
class Elements {
 public:
  Elements(DType dtype, const void* data) : dtype_(dtype), width_(byte_size(dtype)), data_(data) {}
  Elements(const float* data) : data_(data) {}  // NOLINT(google-explicit-constructor)

  DType dtype() const { return dtype_; }
  int64_t width() const { return width_; }
  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(const_cast<void*>(data_));
  }
  Elements at(const void* data) const {
    Elements moved = *this;
    moved.data_ = data;
    return moved;
  }
  Elements operator+(int64_t count) const { return at(data() + count * width_); }

 private:
  DType dtype_ = DType::F32;
  int64_t width_ = sizeof(float);
  const void* data_;
};

/// Converts as base/convert.hpp says. A stride may be negative, and the source's may be 0.
void copy_elements(const Simd& simd, Elements from, int64_t from_stride, Elements to, int64_t to_stride,
                   int64_t count);

inline void copy_elements(const Simd& simd, Elements from, Elements to, int64_t count) {
  copy_elements(simd, from, 1, to, 1, count);
}

/// `lines` dense lines of `length` elements. The strides are from line to line.
void copy_lines(const Simd& simd, Elements from, int64_t from_stride, Elements to, int64_t to_stride,
                int64_t lines, int64_t length);

/// `to[i] = from[offsets[i]]` and `to[offsets[i]] = from[i]`, in one type. A negative offset reads zero.
void gather_elements(Elements from, const int64_t* offsets, void* to, int64_t count);
void scatter_elements(const void* from, Elements to, const int64_t* offsets, int64_t count);

}  // namespace ferrule::cpu

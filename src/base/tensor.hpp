#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.hpp"

namespace ferrule {

using Ints = std::vector<int64_t>;
using Shape = Ints;

/// Refuses a negative size, and a product too large to address.
int64_t element_count(const Shape& shape);
Ints dense_strides(const Shape& shape);
/// "[2, 3]".
std::string to_string(const Ints& values);

/// Uninitialised host memory aligned for any SIMD type. Throws RunError when there is none.
std::shared_ptr<void> allocate_host(int64_t bytes);

/// A dense row-major array on the host, aligned to its element. Copies share the elements.
class Tensor {
 public:
  Tensor() = default;
  /// Uninitialised.
  Tensor(DType dtype, Shape shape);
  /// Over existing memory, which `data` keeps alive.
  Tensor(DType dtype, Shape shape, std::shared_ptr<void> data);

  static Tensor from_reals(DType dtype, Shape shape, const std::vector<double>& values);
  static Tensor from_integers(DType dtype, Shape shape, const Ints& values);

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return static_cast<int>(shape_.size()); }
  int64_t size() const { return size_; }
  int64_t bytes() const { return byte_size(dtype_, size_); }

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_.get());
  }
  const std::shared_ptr<void>& storage() const { return data_; }

  /// Converting access to the elements from `first` on. U64 travels through int64_t by its bits.
  void read(int64_t first, std::span<double> values) const;
  void read(int64_t first, std::span<int64_t> values) const;
  void write(int64_t first, std::span<const double> values) const;
  void write(int64_t first, std::span<const int64_t> values) const;
  std::vector<double> to_reals() const;
  Ints to_integers() const;

  /// Shares the elements.
  Tensor reshaped(Shape shape) const;
  /// Shares the elements when the type is already right.
  Tensor cast(DType dtype) const;
  Tensor copy() const;

 private:
  DType dtype_ = DType::F32;
  Shape shape_ = {0};
  int64_t size_ = 0;
  std::shared_ptr<void> data_;
};

using Tensors = std::vector<Tensor>;

/// The type alone: "f32[2, 3]".
std::string describe(const Tensor& tensor);

}  // namespace ferrule

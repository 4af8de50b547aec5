#include "base/tensor.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/convert.hpp"
#include "base/out_of_memory.hpp"
#include "base/parallel.hpp"

namespace ferrule {

int64_t element_count(const Shape& shape) {
  // Leaves room to count the bits of the widest type.
  constexpr int64_t limit = int64_t{1} << 56;
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0) fail("the shape {} has a negative size", to_string(shape));
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > limit) {
      fail("the shape {} has too many elements", to_string(shape));
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : count;
}

Ints dense_strides(const Shape& shape) {
  Ints strides(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) strides[axis - 1] = strides[axis] * shape[axis];
  return strides;
}

std::string to_string(const Ints& values) { return "[" + join(values) + "]"; }

std::shared_ptr<void> allocate_host(int64_t bytes) {
  constexpr int64_t alignment = 256;
  constexpr int64_t huge_page = 2 << 20;
  // Large blocks are mapped, so that freeing one returns it to the system, and so that it gets huge pages.
  if (bytes >= huge_page) {
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory != MAP_FAILED) {
      madvise(memory, bytes, MADV_HUGEPAGE);
      return {memory, [bytes](void* mapped) { munmap(mapped, bytes); }};
    }
  } else if (void* memory = nullptr; posix_memalign(&memory, alignment, std::max<int64_t>(bytes, 1)) == 0) {
    return {memory, std::free};
  }
  fail<OutOfMemory>("out of host memory: could not allocate {} bytes", bytes);
}

Tensor::Tensor(DType dtype, Shape shape) : Tensor(dtype, std::move(shape), nullptr) {
  data_ = allocate_host(bytes());
}

Tensor::Tensor(DType dtype, Shape shape, std::shared_ptr<void> data)
    : dtype_(dtype), shape_(std::move(shape)), size_(element_count(shape_)), data_(std::move(data)) {}

Tensor Tensor::from_reals(DType dtype, Shape shape, const std::vector<double>& values) {
  Tensor tensor(dtype, std::move(shape));
  FERRULE_ASSERT(tensor.size() == std::ssize(values));
  tensor.write(0, std::span(values));
  return tensor;
}

Tensor Tensor::from_integers(DType dtype, Shape shape, const Ints& values) {
  Tensor tensor(dtype, std::move(shape));
  FERRULE_ASSERT(tensor.size() == std::ssize(values));
  tensor.write(0, std::span(values));
  return tensor;
}

void Tensor::read(int64_t first, std::span<double> values) const {
  convert(dtype_, data() + byte_size(dtype_, first), DType::F64, values.data(), std::ssize(values));
}

void Tensor::read(int64_t first, std::span<int64_t> values) const {
  convert(dtype_, data() + byte_size(dtype_, first), DType::I64, values.data(), std::ssize(values));
}

void Tensor::write(int64_t first, std::span<const double> values) const {
  convert(DType::F64, values.data(), dtype_, data() + byte_size(dtype_, first), std::ssize(values));
}

void Tensor::write(int64_t first, std::span<const int64_t> values) const {
  convert(DType::I64, values.data(), dtype_, data() + byte_size(dtype_, first), std::ssize(values));
}

std::vector<double> Tensor::to_reals() const {
  std::vector<double> values(size_);
  read(0, std::span(values));
  return values;
}

Ints Tensor::to_integers() const {
  Ints values(size_);
  read(0, std::span(values));
  return values;
}

Tensor Tensor::reshaped(Shape shape) const {
  FERRULE_ASSERT(element_count(shape) == size_);
  return {dtype_, std::move(shape), data_};
}

Tensor Tensor::cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor result(dtype, shape_);
  parallel_for(size_, 1 << 16, [&](int64_t begin, int64_t end) {
    convert(dtype_, data() + byte_size(dtype_, begin), dtype, result.data() + byte_size(dtype, begin),
            end - begin);
  });
  return result;
}

Tensor Tensor::copy() const {
  Tensor result(dtype_, shape_);
  convert(dtype_, data(), dtype_, result.data(), size_);
  return result;
}

std::string describe(const Tensor& tensor) {
  return std::string(name_of(tensor.dtype())) + to_string(tensor.shape());
}

}  // namespace ferrule

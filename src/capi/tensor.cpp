#include "capi/tensor.hpp"

#include <algorithm>
#include <array>

#include "capi/status.hpp"
#include "import/onnx/limits.hpp"

namespace ferrule::capi {
namespace {

// clang-format off
/// By DType.
constexpr std::array<ferrule_dtype, 25> codes = {
    FERRULE_BOOL, FERRULE_I8, FERRULE_I16, FERRULE_I32, FERRULE_I64, FERRULE_U8, FERRULE_U16, FERRULE_U32,
    FERRULE_U64, FERRULE_F16, FERRULE_BF16, FERRULE_F32, FERRULE_F64, FERRULE_I2, FERRULE_I4, FERRULE_U2,
    FERRULE_U4, FERRULE_F4E2M1, FERRULE_F6E2M3, FERRULE_F6E3M2, FERRULE_F8E4M3FN, FERRULE_F8E4M3FNUZ,
    FERRULE_F8E5M2, FERRULE_F8E5M2FNUZ, FERRULE_F8E8M0};
// clang-format on

/// As for a Tensor's elements, with room to count bytes.
constexpr int64_t most_elements = int64_t{1} << 56;

std::optional<DType> find_dtype(ferrule_dtype code) {
  const auto* found = std::ranges::find(codes, code);
  return found == codes.end() ? std::nullopt : std::optional(static_cast<DType>(found - codes.begin()));
}

/// Checks them too. The stride of an axis of size 1 means nothing.
bool are_dense(std::span<const int64_t> shape, const int64_t* strides) {
  bool is_dense = true;
  int64_t dense = 1, reach = 0;
  for (size_t axis = shape.size(); axis-- > 0; dense *= shape[axis]) {
    if (shape[axis] == 1) continue;
    is_dense &= strides[axis] == dense;
    const int64_t most = (most_elements - reach) / (shape[axis] - 1);
    if (strides[axis] > most || strides[axis] < -most) fail("its strides reach beyond any memory");
    reach += std::abs(strides[axis]) * (shape[axis] - 1);
  }
  return is_dense;
}

/// `element_count`, with no copy of the shape unless that is wrong.
int64_t count_of(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size <= 0 || __builtin_mul_overflow(count, size, &count) || count > most_elements)
      return element_count({shape.begin(), shape.end()});
  }
  return count;
}

}  // namespace

DType dtype_of(ferrule_dtype code) {
  if (const std::optional<DType> dtype = find_dtype(code)) return *dtype;
  fail("{} is not an element type", code);
}

ferrule_dtype code_of(DType dtype) { return codes.at(static_cast<size_t>(dtype)); }

size_t checked_rank(int32_t rank) {
  if (rank < 0) fail("the rank {} is negative", rank);
  onnx::check_rank(rank);
  return rank;
}

Ints TensorView::strides() const {
  if (is_dense()) return dense_strides(Shape(shape.begin(), shape.end()));
  Ints strides(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis)
    strides[axis] = shape[axis] == 1 ? 0 : given_strides[axis];
  return strides;
}

std::span<std::byte> TensorView::extent() const {
  if (is_dense()) return {data, static_cast<size_t>(bytes)};
  int64_t lowest = 0, highest = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    (given_strides[axis] < 0 ? lowest : highest) += given_strides[axis] * (shape[axis] - 1);
  return {data + lowest * byte_size(dtype), data + (highest + 1) * byte_size(dtype)};
}

TensorView layout_of(const ferrule_tensor& tensor) {
  TensorView view;
  view.dtype = dtype_of(tensor.dtype);
  view.shape = required_array(tensor.shape, checked_rank(tensor.rank), "its shape");
  view.bytes = byte_size(view.dtype, count_of(view.shape));
  if (tensor.strides != nullptr && view.bytes > 0 && !are_dense(view.shape, tensor.strides))
    view.given_strides = tensor.strides;
  return view;
}

bool is_on_host(const ferrule_tensor& tensor) {
  if (tensor.memory == FERRULE_MEMORY_HOST || tensor.memory == FERRULE_MEMORY_PINNED) return true;
  if (tensor.memory != FERRULE_MEMORY_GPU) fail("{} is not a ferrule_memory", tensor.memory);
  if (tensor.device != 0)
    fail("it is on GPU {}, but Ferrule uses GPU 0; set CUDA_VISIBLE_DEVICES", tensor.device);
  return false;
}

TensorView view_of(const ferrule_tensor& tensor) {
  TensorView view = layout_of(tensor);
  view.is_on_host = is_on_host(tensor);
  view.data = static_cast<std::byte*>(tensor.data);
  if (view.bytes > 0) required(view.data, "its data");
  if (!view.is_on_host && !view.is_aligned()) fail("its data is not aligned to its elements");
  return view;
}

void check_writable(const TensorView& view) {
  for (size_t axis = 0; axis < view.shape.size() && !view.is_dense(); ++axis) {
    if (view.shape[axis] > 1 && view.given_strides[axis] == 0) fail("it is broadcast along axis {}", axis);
  }
}

ferrule_tensor expose(const Tensor& tensor, ferrule_memory memory) {
  return {.data = tensor.data(),
          .dtype = code_of(tensor.dtype()),
          .rank = tensor.rank(),
          .shape = tensor.shape().data(),
          .memory = memory};
}

std::string describe(DType dtype, std::span<const int64_t> shape) {
  return ferrule::format("{}[{}]", name_of(dtype), join(shape));
}

}  // namespace ferrule::capi

using namespace ferrule;

const char* ferrule_dtype_name(ferrule_dtype dtype) {
  const std::optional<DType> found = capi::find_dtype(dtype);
  // The names are literals.
  return found ? name_of(*found).data() : nullptr;
}

size_t ferrule_dtype_size(ferrule_dtype dtype) {
  const std::optional<DType> found = capi::find_dtype(dtype);
  return found ? byte_size(*found) : 0;
}

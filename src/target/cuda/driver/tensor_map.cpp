#include "target/cuda/driver/tensor_map.hpp"

#include <array>
#include <bit>

#include "base/error.hpp"
#include "target/cuda/driver/driver.hpp"

namespace ferrule::cuda {

bool can_encode(const device::TensorMapFields& fields) {
  const auto within = [](int64_t value, int64_t least, int64_t most) {
    return value >= least && value <= most;
  };
  bool holds =
      device_address(fields.address) % 16 == 0 && within(fields.rows, 1, fields.is_image ? 1024 : 256);
  for (int axis = 0; axis < fields.rank; ++axis) {
    holds &= within(fields.sizes[axis], 1, INT32_MAX);
    holds &=
        axis == 0 || (fields.strides[axis] % 16 == 0 && within(fields.strides[axis], 0, (1LL << 40) - 1));
  }
  for (int axis = 0; fields.is_image && axis < 2; ++axis) {
    holds &= within(fields.first[axis], -128, 127) && within(fields.last[axis], -128, 127) &&
             within(fields.step[axis], 1, 8) &&
             fields.first[axis] < fields.sizes[axis + 1] + fields.last[axis];
  }
  return holds;
}

device::TensorMap encode_tensor_map(const device::TensorMapFields& fields) {
  const CUtensorMapDataType type = fields.rounds_to_tf32       ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32
                                   : fields.element_bytes == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32
                                   : fields.element_bytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16
                                                               : CU_TENSOR_MAP_DATA_TYPE_UINT8;
  std::array<cuuint64_t, 4> sizes = {}, strides = {};
  std::ranges::copy(fields.sizes, sizes.begin());
  std::ranges::copy(fields.strides, strides.begin());
  const std::array<cuuint32_t, 4> box = {128U / fields.element_bytes, static_cast<cuuint32_t>(fields.rows), 1,
                                         1};
  std::array<cuuint32_t, 4> steps = {1, 1, 1, 1};
  void* const address = const_cast<void*>(fields.address);
  const CUtensorMapSwizzle swizzle =
      fields.is_unswizzled ? CU_TENSOR_MAP_SWIZZLE_NONE : CU_TENSOR_MAP_SWIZZLE_128B;
  CUtensorMap map;
  if (fields.is_image) {
    std::ranges::copy(fields.step, steps.begin() + 1);
    FERRULE_CU(cuTensorMapEncodeIm2col, &map, type, fields.rank, address, sizes.data(), &strides[1],
               fields.first, fields.last, box[0], box[1], steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
               swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  } else {
    FERRULE_CU(cuTensorMapEncodeTiled, &map, type, fields.rank, address, sizes.data(), &strides[1],
               box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
               CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  return std::bit_cast<device::TensorMap>(map);
}

}  // namespace ferrule::cuda

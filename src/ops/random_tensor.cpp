#include "ops/random_tensor.hpp"

#include <cmath>
#include <random>

namespace ferrule {

Tensor random_tensor(DType dtype, const Shape& shape, uint64_t seed, double low, double high) {
  // The standard fixes its engines' sequences, but not its distributions'.
  std::mt19937_64 engine(seed);
  std::vector<double> values(element_count(shape));
  for (double& value : values) {
    const double unit = static_cast<double>(engine() >> 11) * 0x1p-53;
    value = low + (is_float(dtype) ? unit * (high - low) : std::floor(unit * (high - low + 1)));
  }
  return Tensor::from_reals(dtype, shape, values);
}

Tensor random_tensor(DType dtype, const Shape& shape, uint64_t seed) {
  if (is_float(dtype)) return random_tensor(dtype, shape, seed, -1, 1);
  return random_tensor(dtype, shape, seed, is_signed_integer(dtype) ? -9 : 0, is_integer(dtype) ? 9 : 1);
}

}  // namespace ferrule

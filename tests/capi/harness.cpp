#include "harness.hpp"

#include <numeric>
#include <random>

namespace ferrule::test {

void OnDevice::SetUp() {
  if (GetParam() == Device::Emulated) setenv("FERRULE_GPU_EMULATE", "1", 1);
  try {
    if (is_gpu()) describe_target(FERRULE_TARGET_GPU);
  } catch (const InputError& missing) {
    GTEST_SKIP() << missing.what();
  }
}

void OnDevice::TearDown() { unsetenv("FERRULE_GPU_EMULATE"); }

Options OnDevice::options() const {
  Options options;
  options.target(is_gpu() ? FERRULE_TARGET_GPU : FERRULE_TARGET_CPU).fast_math(false);
  return options;
}

std::string name_of(const testing::TestParamInfo<Device>& info) {
  return info.param == Device::Cpu ? "Cpu" : info.param == Device::Gpu ? "Gpu" : "Emulated";
}

Tensor counting(const Shape& shape, float first) {
  Tensor tensor = Tensor::allocate(FERRULE_F32, shape);
  std::iota(tensor.data<float>(), tensor.data<float>() + tensor.size(), first);
  return tensor;
}

Tensor seeded(const Shape& shape, unsigned seed) {
  Tensor tensor = Tensor::allocate(FERRULE_F32, shape);
  std::mt19937 dice(seed);
  std::generate_n(tensor.data<float>(), tensor.size(), [&] { return static_cast<float>(dice() % 7) - 3; });
  return tensor;
}

Floats floats_of(const Tensor& tensor) {
  const Tensor dense = tensor.copy_to(FERRULE_MEMORY_HOST);
  return {dense.data<float>(), dense.data<float>() + dense.size()};
}

Graph affine() {
  return Graph()
      .input("x", {"rows", 4})
      .constant("one", counting({}, 1))
      .node("Sum", {"x", "x", "one"}, {"y"})
      .node("Neg", {"x"}, {"z"})
      .output("y")
      .output("z");
}

Floats affine_of(const Tensor& x) {
  Floats values = floats_of(x);
  for (float& value : values) value = 2 * value + 1;
  return values;
}

}  // namespace ferrule::test

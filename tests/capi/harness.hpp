#pragma once

#include <gtest/gtest.h>

#include "onnx_writer.hpp"

namespace ferrule::test {

using Floats = std::vector<float>;

enum class Device { Cpu, Emulated, Gpu };

/// Skips its test where the device is missing.
class OnDevice : public testing::TestWithParam<Device> {
 protected:
  void SetUp() override;
  void TearDown() override;

  bool is_gpu() const { return GetParam() != Device::Cpu; }
  /// The device's own.
  ferrule_memory memory() const { return is_gpu() ? FERRULE_MEMORY_GPU : FERRULE_MEMORY_HOST; }
  /// For this device, in strict arithmetic.
  Options options() const;
  Program compile(const Graph& graph) const { return Program::from_bytes(graph.model(), options()); }
  Tensor on_device(const Tensor& tensor) const { return tensor.copy_to(memory()); }
};

std::string name_of(const testing::TestParamInfo<Device>& info);

#define FERRULE_TEST_ON(suite, ...) INSTANTIATE_TEST_SUITE_P(On, suite, testing::Values(__VA_ARGS__), name_of)
#define FERRULE_TEST_ON_ALL(suite) FERRULE_TEST_ON(suite, Device::Cpu, Device::Emulated, Device::Gpu)

/// These own their elements.
template <class T>
Tensor tensor_of(const std::vector<T>& values, const Shape& shape) {
  return Tensor(values.data(), shape).copy_to(FERRULE_MEMORY_HOST);
}
/// `first`, `first + 1`, and so on.
Tensor counting(const Shape& shape, float first = 0);
/// Small whole numbers, with which sums are exact.
Tensor seeded(const Shape& shape, unsigned seed);

/// From any memory and strides.
Floats floats_of(const Tensor& tensor);

/// y = 2x + 1 and z = -x, for x[rows, 4].
Graph affine();
Floats affine_of(const Tensor& x);

/// Whether `call` throws a Kind whose message contains `part`.
template <class Kind = InputError>
testing::AssertionResult throws(std::string_view part, const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    const bool has_part = std::string_view(error.what()).find(part) != std::string_view::npos;
    if (has_part && dynamic_cast<const Kind*>(&error)) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "status " << error.status() << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace ferrule::test

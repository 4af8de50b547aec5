#include "support/compare.hpp"

#include <algorithm>
#include <cmath>

#include "base/format.hpp"

namespace ferrule {
namespace {

/// Of the finite elements that are not zero, so that neither outliers nor masks set the scale.
double median_magnitude(std::vector<double> values) {
  std::erase_if(values, [](double value) { return value == 0 || !std::isfinite(value); });
  if (values.empty()) return 0;
  for (double& value : values) value = std::abs(value);
  const auto middle = values.begin() + (std::ssize(values) - 1) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

Ints position_of(int64_t element, const Shape& shape) {
  Ints position = dense_strides(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) position[axis] = element / position[axis] % shape[axis];
  return position;
}

template <class T>
testing::AssertionResult compare(const std::vector<T>& actual, const std::vector<T>& expected,
                                 const Tensor& like, auto agree) {
  constexpr int most_listed = 4;
  int64_t wrong = 0;
  std::string listed;
  for (int64_t i = 0; i < like.size(); ++i) {
    if (agree(actual[i], expected[i]) || ++wrong > most_listed) continue;
    listed += format("\n  {} is {}, not {}", to_string(position_of(i, like.shape())), actual[i], expected[i]);
  }
  if (wrong == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << format("{} elements of {} differ:{}", wrong, describe(like), listed);
}

}  // namespace

double tolerance_for(DType dtype) {
  switch (dtype) {
    case DType::BF16: return 3e-2;
    case DType::F16: return 4e-3;
    case DType::F32: return 2e-5;
    case DType::F64: return 1e-12;
    default: return 0;
  }
}

testing::AssertionResult is_close(const Tensor& actual, const Tensor& expected,
                                  std::optional<double> tolerance) {
  if (actual.dtype() != expected.dtype() || actual.shape() != expected.shape()) {
    return testing::AssertionFailure()
           << format("the type is {}, not {}", describe(actual), describe(expected));
  }
  if (!is_float(expected.dtype())) {
    return compare(actual.to_integers(), expected.to_integers(), expected, std::equal_to());
  }
  const std::vector<double> reals = expected.to_reals();
  const double bound = tolerance.value_or(tolerance_for(expected.dtype())), typical = median_magnitude(reals);
  return compare(actual.to_reals(), reals, expected, [&](double got, double want) {
    if (!std::isfinite(want)) return got == want || (std::isnan(got) && std::isnan(want));
    return std::abs(got - want) <= bound * std::abs(want) + bound * typical;
  });
}

testing::AssertionResult is_close(const Tensors& actual, const Tensors& expected,
                                  std::optional<double> tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure()
           << format("there are {} tensors, not {}", actual.size(), expected.size());
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    testing::AssertionResult result = is_close(actual[i], expected[i], tolerance);
    if (!result) return result << "\n  in tensor " << i;
  }
  return testing::AssertionSuccess();
}

}  // namespace ferrule

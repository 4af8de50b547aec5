#include "base/convert.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "base/tensor.hpp"

namespace ferrule {
namespace {

double through(DType dtype, double value) { return Tensor::from_reals(dtype, {}, {value}).to_reals()[0]; }

Tensor every_bit_pattern(DType dtype) {
  Tensor tensor(dtype, {1 << 16});
  std::iota(tensor.data<uint16_t>(), tensor.data<uint16_t>() + tensor.size(), uint16_t{0});
  return tensor;
}

TEST(Convert, NarrowFloatsSurviveEveryWiderType) {
  for (const DType narrow : {DType::F16, DType::BF16}) {
    for (const DType wide : {DType::F32, DType::F64}) {
      const Tensor all = every_bit_pattern(narrow);
      const Tensor back = all.cast(wide).cast(narrow);
      const std::vector<double> before = all.to_reals(), after = back.to_reals();
      for (int64_t i = 0; i < all.size(); ++i) {
        ASSERT_TRUE(std::isnan(before[i]) ? std::isnan(after[i]) : back.data<uint16_t>()[i] == i) << i;
      }
    }
  }
}

TEST(Convert, RoundsOnceToNearestEven) {
  for (const DType narrow : {DType::F16, DType::BF16}) {
    const std::vector<double> values = every_bit_pattern(narrow).to_reals();
    for (size_t i = 0; std::isfinite(values[i + 1]); ++i) {
      const double middle = (values[i] + values[i + 1]) / 2;
      ASSERT_EQ(through(narrow, middle), values[i + i % 2]);
      // Rounding to f32 first would land these on the tie.
      ASSERT_EQ(through(narrow, std::nextafter(middle, HUGE_VAL)), values[i + 1]);
      ASSERT_EQ(through(narrow, std::nextafter(middle, 0)), values[i]);
    }
  }
}

TEST(Convert, HalfOverflowsAtTheMidpoint) {
  EXPECT_EQ(through(DType::F16, 65519.99), 65504);
  EXPECT_EQ(through(DType::F16, 65520), HUGE_VAL);
  EXPECT_EQ(through(DType::F16, -1e300), -HUGE_VAL);
}

TEST(Convert, FloatsTruncateAndSaturateToIntegers) {
  const Tensor reals = Tensor::from_reals(DType::F32, {5}, {-1.9, 1.9, 1e30, -1e30, NAN});
  EXPECT_EQ(reals.cast(DType::I8).to_integers(), (Ints{-1, 1, 127, -128, 0}));
  EXPECT_EQ(reals.cast(DType::U16).to_integers(), (Ints{0, 1, 65535, 0, 0}));
  EXPECT_EQ(reals.cast(DType::I64).to_integers(), (Ints{-1, 1, INT64_MAX, INT64_MIN, 0}));
  EXPECT_EQ(reals.cast(DType::Bool).to_integers(), (Ints{1, 1, 1, 1, 1}));
}

TEST(Convert, IntegersWrapAndKeepAllTheirBits) {
  const Tensor integers = Tensor::from_integers(DType::I64, {3}, {-1, 256, INT64_MAX - 1});
  EXPECT_EQ(integers.cast(DType::U8).to_integers(), (Ints{255, 0, 254}));
  EXPECT_EQ(integers.cast(DType::Bool).to_integers(), (Ints{1, 1, 1}));
  EXPECT_EQ(integers.cast(DType::U64).to_reals()[0], 0x1p64);
  EXPECT_EQ(integers.cast(DType::U64).cast(DType::I64).to_integers(), integers.to_integers());
}

}  // namespace
}  // namespace ferrule

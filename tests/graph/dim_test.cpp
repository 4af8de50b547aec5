#include "sym/dim.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/tensor.hpp"
#include "support/errors.hpp"

namespace ferrule {
namespace {

class DimTest : public testing::Test {
 protected:
  const Dim n = Dim::symbol("n");
  const Dim m = Dim::symbol("m");
};

TEST_F(DimTest, EqualPolynomialsAreOneValue) {
  EXPECT_EQ((n + 1) * (n - 1), n * n - 1);
  EXPECT_EQ(n * m - m * n, Dim(0));
  EXPECT_EQ(min(n, m), min(m, n));
  EXPECT_EQ(to_string(floor_div(m + 1, 2) - 3 * n * m + 4), "-3*m*n + floor_div(m + 1, 2) + 4");
  EXPECT_EQ(to_string(Dim::symbol("batch size")), "\"batch size\"");
}

TEST_F(DimTest, ExactDivisionsVanish) {
  EXPECT_EQ(floor_div(768 * n * m, 64 * m), 12 * n);
  EXPECT_EQ(floor_div(n * m + n, m + 1), n);
  EXPECT_EQ(floor_div(floor_div(n - 1, 2), 2), floor_div(n - 1, 4));
  EXPECT_EQ(floor_div(Dim(-7), 2), Dim(-4));
  EXPECT_EQ(ceil_div(Dim(7), -2), Dim(-3));
}

TEST_F(DimTest, AFlattenedIndexComesApart) {
  const Dim i = Dim::index(0, n), j = Dim::index(1, m), k = Dim::index(2, 64);
  const Dim flat = (i * m + j) * 64 + k;
  EXPECT_EQ(floor_div(flat, 64 * m), i);
  EXPECT_EQ(mod(floor_div(flat, 64), m), j);
  EXPECT_EQ(mod(flat, 64), k);
  EXPECT_EQ(floor_div(i * 8 + Dim::index(3, 8), 64), floor_div(i, 8));
  EXPECT_EQ(linear_coefficient(flat, i), 64 * m);
  EXPECT_EQ(linear_coefficient(i + floor_div(i, 3), i), std::nullopt);
}

TEST_F(DimTest, ProvesWhatShapesNeed) {
  EXPECT_TRUE(known_le(n, n * m));
  EXPECT_TRUE(known_lt(mod(n, m), m));
  EXPECT_TRUE(known_le(floor_div(n, 2), n));
  EXPECT_EQ(min(n, INT64_MAX), n);
  EXPECT_EQ(min(min(n, 512), n), min(n, 512));
  EXPECT_FALSE(known_le(n, m) || known_le(m, n) || known_ne(n, m));
}

TEST_F(DimTest, OverflowIsAnInputError) {
  EXPECT_TRUE(fails_with<InputError>("overflows", [&] { (n * n).evaluate({{"n", 1LL << 40}}); }));
}

/// Expressions built twice: in the algebra, and as plain numbers at every point of a small space.
class RandomExpressions {
 public:
  struct Expression {
    Dim dim;
    Ints values;
  };

  explicit RandomExpressions(unsigned seed) : random_(seed) {
    for (int64_t n = 1; n <= 7; ++n) {
      for (int64_t i = 0; i < 6 * n; ++i) points.push_back({n, i / 6, i % 6});
    }
  }

  Expression make(int depth) {
    const unsigned choice = random_() % (depth == 0 ? 4 : 12);
    Expression result;
    if (choice < 4) {
      const int64_t constant = static_cast<int64_t>(random_() % 17) - 4;
      result.dim = choice < 3 ? variables[choice] : constant;
      for (const Ints& point : points) result.values.push_back(choice < 3 ? point[choice] : constant);
      return result;
    }
    const Expression a = make(depth - 1);
    Expression b = make(choice >= 9 ? depth / 3 : depth - 1);
    // The algebra cancels common factors, so divisors keep clear of zero.
    if (choice >= 9 && std::ranges::count(b.values, 0) > 0) b = {6, Ints(points.size(), 6)};
    result.dim = combine(choice, a.dim, b.dim);
    for (size_t i = 0; i < points.size(); ++i)
      result.values.push_back(combine(choice, a.values[i], b.values[i]).value());
    return result;
  }

  int64_t evaluate(Dim dim, const Ints& point) const {
    return substitute(dim, [&](Dim v) { return point[std::ranges::find(variables, v) - variables.begin()]; })
        .value();
  }

  const Dims variables = {Dim::symbol("n"), Dim::index(0, Dim::symbol("n")), Dim::index(1, 6)};
  std::vector<Ints> points;

 private:
  static Dim combine(unsigned choice, Dim a, Dim b) {
    switch (choice) {
      case 4: return a + b;
      case 5: return a - b;
      case 6: return a * b;
      case 7: return min(a, b);
      case 8: return max(a, b);
      case 9: return mod(a, b);
      default: return floor_div(a, b);
    }
  }

  std::mt19937 random_;
};

TEST(Dim, ATypicalSizeIsPositive) {
  const Dim samples = Dim::symbol("samples");
  EXPECT_EQ(typical(2 * samples), 128);
  EXPECT_EQ(typical(floor_div(samples, 320) - 1), 2);
  EXPECT_EQ(typical(floor_div(Dim::symbol("few", {1, 400}), 320) - 1), 1);
}

TEST(Dim, ATypicalSizeDoesNotOverflow) {
  const Dim n = Dim::symbol("n"), m = Dim::symbol("m");
  EXPECT_EQ(typical(product(Dims(12, n))), int64_t{1} << 24);
  // It is 0 or less wherever the two are equal.
  EXPECT_EQ(typical((n - m - 1) * product(Dims(5, n))), 1);
}

TEST(DimProperties, SimplificationsBoundsAndProofsAreSound) {
  RandomExpressions expressions(1);
  for (int trial = 0; trial < 1500; ++trial) {
    const auto a = expressions.make(3), b = expressions.make(2);
    SCOPED_TRACE(to_string(Dims{a.dim, b.dim}));
    const bool proved = known_le(a.dim, b.dim);
    for (size_t i = 0; i < a.values.size(); ++i) {
      if (i % 5 == 0) {
        ASSERT_EQ(expressions.evaluate(a.dim, expressions.points[i]), a.values[i]);
      }
      ASSERT_TRUE(a.dim.bounds().min <= a.values[i] && a.values[i] <= a.dim.bounds().max);
      ASSERT_TRUE(!proved || a.values[i] <= b.values[i]);
    }
  }
}

}  // namespace
}  // namespace ferrule

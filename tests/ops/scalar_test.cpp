#include "ops/scalar.hpp"

#include "gives.hpp"

namespace ferrule {
namespace {

TEST(Scalar, FloatFunctionsAtThreeQuarters) {
  const std::map<std::string, double> values{
      {"sqrt", 0.866025403784}, {"exp", 2.11700001661},       {"expm1", 1.11700001661},
      {"log", -0.287682072452}, {"log1p", 0.559615787935},    {"log2", -0.415037499279},
      {"sin", 0.681638760023},  {"cos", 0.731688868874},      {"tan", 0.931596459944},
      {"asin", 0.848062078981}, {"acos", 0.722734247813},     {"atan", 0.643501108793},
      {"sinh", 0.822316731936}, {"cosh", 1.29468328468},      {"tanh", 0.635148952387},
      {"asinh", 0.69314718056}, {"atanh", 0.972955074528},    {"erf", 0.711155633654},
      {"rsqrt", 1.15470053838}, {"sigmoid", 0.679178699175},  {"silu", 0.509384024382},
      {"gelu", 0.580029485717}, {"gelu_tanh", 0.579960555166}};
  for (const auto& [name, value] : values) {
    expect_gives(format("{}(f64[]{{0.75}})", name), format("f64[]{{{}}}", value), 1e-11);
  }
  expect_gives("acosh(f64[]{1.25})", "log(f64[]{2})", 1e-15);
  expect_gives("gelu(f64[]{-10})", "f64[]{-7.619853024160527e-23}", 1e-12);
}

TEST(Scalar, Rounding) {
  expect_gives("round(f32[5]{0.5, 1.5, 2.5, -0.5, -2.4})", "f32[5]{1, 2, 3, -1, -2}");
  expect_gives("nearbyint(f32[5]{0.5, 1.5, 2.5, -0.5, -2.6})", "f32[5]{0, 2, 2, 0, -3}");
  expect_gives("ceil(f16[2]{1.25, -1.25})", "f16[2]{2, -1}");
  expect_gives("floor(bf16[2]{1.25, -1.25})", "bf16[2]{1, -2}");
  expect_gives("add(f16[3]{2048, 2050, 65504}, f16[3]{1, 1, 16})", "f16[3]{2048, 2052, inf}");
}

TEST(Scalar, NanAndInfinity) {
  expect_gives("min(f32[3]{nan, 1, 2}, f32[3]{1, nan, -inf})", "f32[3]{nan, nan, -inf}");
  expect_gives("max(f32[3]{nan, 1, 2}, f32[3]{1, nan, -inf})", "f32[3]{nan, nan, 2}");
  expect_gives("relu(f32[3]{nan, -inf, 2})", "f32[3]{nan, 0, 2}");
  expect_gives("sign(f32[4]{nan, -inf, 0, 0.1})", "f32[4]{nan, -1, 0, 1}");
  expect_gives("isnan(f16[3]{nan, inf, 0})", "bool[3]{1, 0, 0}");
  expect_gives("isinf(f16[3]{nan, -inf, 0})", "bool[3]{0, 1, 0}");
  expect_gives("less_equal(f32[3]{nan, 1, 2}, f32[3]{nan, 1, 1})", "bool[3]{0, 1, 0}");
  expect_gives("equal(f32[2]{nan, -0}, f32[2]{nan, 0})", "bool[2]{0, 1}");
  expect_gives("sigmoid(f32[2]{-inf, inf})", "f32[2]{0, 1}");
}

TEST(Scalar, DivisionAndRemainders) {
  const auto of = [](std::string_view fn, std::string_view type) {
    return format("{0}({1}[5]{{7, -7, 7, -7, 7}}, {1}[5]{{2, 2, -2, -2, 0}})", fn, type);
  };
  expect_gives(of("div", "i32"), "i32[5]{3, -3, -3, 3, 0}");
  expect_gives(of("mod", "i32"), "i32[5]{1, 1, -1, -1, 0}");
  expect_gives(of("fmod", "i32"), "i32[5]{1, -1, 1, -1, 0}");
  expect_gives(of("div", "f32"), "f32[5]{3.5, -3.5, -3.5, 3.5, inf}");
  expect_gives(of("mod", "f32"), "f32[5]{1, 1, -1, -1, nan}");
  expect_gives(of("fmod", "f32"), "f32[5]{1, -1, 1, -1, nan}");
  expect_gives("div(i64[]{-9223372036854775808}, -1)", "i64[]{-9223372036854775808}");
  expect_gives("mod(i64[]{-9223372036854775808}, -1)", "i64[]{0}");
  expect_gives("div(i8[]{-128}, -1)", "i8[]{-128}");
}

TEST(Scalar, IntegersWrap) {
  expect_gives("add(i8[2]{127, -128}, i8[2]{1, -1})", "i8[2]{-128, 127}");
  expect_gives("sub(u16[]{0}, 1)", "u16[]{65535}");
  expect_gives("mul(i64[]{9223372036854775807}, 2)", "i64[]{-2}");
  expect_gives("abs(i32[2]{-2147483648, -3})", "i32[2]{-2147483648, 3}");
  expect_gives("neg(u8[]{1})", "u8[]{255}");
  expect_gives("pow(i32[6]{2, 2, -1, -1, 0, 3}, i32[6]{31, -1, -3, -2, 0, 4})",
               "i32[6]{-2147483648, 0, -1, 1, 1, 81}");
  expect_gives("pow(i64[]{3}, 39)", "i64[]{4052555153018976267}");
}

TEST(Scalar, LargeUnsignedValuesAreNotNegative) {
  expect_gives("less(u64[]{18446744073709551615}, 1)", "bool[]{0}");
  expect_gives("div(u64[]{18446744073709551615}, 2)", "u64[]{9223372036854775807}");
  expect_gives("max(relu(abs(u64[]{18446744073709551615})), 1)", "u64[]{18446744073709551615}");
  expect_gives("shift_right(u64[]{18446744073709551615}, 63)", "u64[]{1}");
}

TEST(Scalar, Bits) {
  expect_gives("not(bool[2]{0, 1})", "bool[2]{1, 0}");
  expect_gives("not(u8[2]{0, 1})", "u8[2]{255, 254}");
  expect_gives("xor(and(i16[]{12}, 10), or(i16[]{12}, 10))", "i16[]{6}");
  expect_gives("shift_left(i8[4]{1}, i8[4]{7, 8, 100, -1})", "i8[4]{-128, 0, 0, 0}");
  expect_gives("shift_right(i8[4]{-8, -8, 8, -8}, i8[4]{1, 8, 100, -1})", "i8[4]{-4, -1, 0, -1}");
  expect_gives("where(bool[2]{1, 0}, i64[2]{9007199254740993, 2}, 3)", "i64[2]{9007199254740993, 3}");
}

TEST(Scalar, EveryFunctionEvaluatesInEveryTypeThatItAccepts) {
  for (size_t i = 0; i < fn_names().size(); ++i) {
    const Fn fn = static_cast<Fn>(i);
    for (DType dtype : all_dtypes()) {
      if (!accepts(fn, dtype)) continue;
      std::vector<std::string> operands(arity(fn), format("{}[2]{{1}}", name_of(dtype)));
      if (fn == Fn::Where) operands[0] = "bool[2]{1}";
      EXPECT_EQ(value_of(format("{}({})", name_of(fn), join(operands))).dtype(), result_type(fn, dtype));
    }
  }
}

}  // namespace
}  // namespace ferrule

// Every function x type x width of the device's math, and every conversion, against the reference.
#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "base/format.hpp"
#include "gpu_test.hpp"
#include "math_cases.hpp"

namespace ferrule::cuda {
namespace {

FERRULE_GPU_SUITE(DeviceMath);

constexpr double infinity = std::numeric_limits<double>::infinity();
/// A multiple of every width.
constexpr int64_t edge_count = 36, sample_count = edge_count * edge_count + 240;
constexpr LaunchShape all_samples = {.grid = {sample_count / 256, 1, 1}, .threads = 256};

Tensor edge_values(DType type) {
  if (is_float(type)) {
    const double most = largest_finite(type);
    return Tensor::from_reals(
        type, {edge_count},
        {0,    -0.0, 1,     -1,    0.5,  -0.5,  1.5,    2.5,    -2.5,   2,        -2,        3,
         -3,   7,    0.999, 1.001, 1e-3, -1e-3, 1e-7,   1e-39,  3.1416, 11,       -17,       88,
         -100, 255,  256,   -129,  6e4,  65520, 0x1p31, 0x1p63, most,   infinity, -infinity, NAN});
  }
  Ints values = {0, 1, -1, 2, -2, 3, -3, 5, 7, 8, 15, 16, 31, 32, 63, 64, 65, 100, -100, 255, 2049, 65519};
  // Just past a tie of bf16, by less than f32 or f64 can hold.
  values.insert(values.end(), {0x40400001, -0x40400001});
  for (const int bits : {7, 15, 31, 63}) {
    const auto highest = static_cast<int64_t>((uint64_t{1} << bits) - 1);
    values.insert(values.end(), {highest, -highest, ~highest});
  }
  return Tensor::from_integers(type, {edge_count}, values);
}

/// Every pair of edge values, then random ones.
std::pair<Tensor, Tensor> operands_of(DType type) {
  std::mt19937 random(1);
  std::normal_distribution<double> normal(0, is_float(type) ? 3 : 40);
  const auto draw = [&] {
    std::vector<double> values(sample_count);
    for (double& value : values) value = normal(random);
    return Tensor::from_reals(type, {sample_count}, values);
  };
  const Tensor edges = edge_values(type), x = draw(), y = draw();
  const int64_t size = byte_size(type);
  for (int64_t i = 0; i < edge_count * edge_count; ++i) {
    std::memcpy(x.data() + i * size, edges.data() + i % edge_count * size, size);
    std::memcpy(y.data() + i * size, edges.data() + i / edge_count * size, size);
  }
  return {x, y};
}

struct Tolerance {
  double relative = 0, absolute = 0;
};

Tolerance tolerance_of(const MathFunction& function, DType type) {
  const Fn fn = function.fn;
  const bool is_rounded_once =
      fn == Fn::Add || fn == Fn::Sub || fn == Fn::Mul || fn == Fn::Div || fn == Fn::Fmod;
  if (!is_float(type) || is_exact(fn) || is_rounded_once) return {};
  // CUDA documents up to 4 units in the last place for f32 and f64, which narrow types cannot see. Its f16
  // instructions are good to 2.
  Tolerance tolerance = type == DType::F16    ? Tolerance{2 * 0x1p-10, 0x1p-24}
                        : type == DType::BF16 ? Tolerance{0x1p-7, 0x1p-133}
                        : type == DType::F32  ? Tolerance{4 * 0x1p-23, 0x1p-149}
                                              : Tolerance{4 * 0x1p-52, 0x1p-1074};
  // In the negative tail these are nearly 0, and as precise as a sum with 1 is.
  if (fn == Fn::Sigmoid || fn == Fn::Silu || fn == Fn::Gelu || fn == Fn::GeluTanh) {
    tolerance.absolute += type == DType::F64 ? 4 * 0x1p-52 : 4 * 0x1p-23;
  }
  return tolerance;
}

/// Each row of `actual` must be `expected`.
void expect_rows(const Tensor& actual, const Tensor& expected, Tolerance tolerance, const Tensor& x,
                 const Tensor& y) {
  const std::vector<double> got = actual.to_reals(), wanted = expected.to_reals();
  const Ints got_bits = actual.to_integers(), wanted_bits = expected.to_integers();
  for (size_t i = 0; i < got.size(); ++i) {
    const size_t j = i % wanted.size();
    const double bound = tolerance.relative * std::abs(wanted[j]) + tolerance.absolute;
    const bool is_right = !is_float(actual.dtype()) ? got_bits[i] == wanted_bits[j]
                          : std::isnan(wanted[j])   ? std::isnan(got[i])
                          : std::isinf(wanted[j])   ? got[i] == wanted[j]
                                                    : std::abs(got[i] - wanted[j]) <= bound;
    ASSERT_TRUE(is_right) << format("row {}: ({}, {}) gives {}, not {}", i / wanted.size(), x.to_reals()[j],
                                    y.to_reals()[j], got[i], wanted[j]);
  }
}

/// Checks each function that takes `type`, with the kernel's operands spelled `spelling`.
void check_functions(Gpu& gpu, DType type, const std::string& spelling, const std::vector<int>& widths,
                     const std::string& declarations = "") {
  const auto [x, y] = operands_of(type);
  std::vector<std::pair<const MathFunction*, std::shared_ptr<const Function>>> kernels;
  for (const MathFunction& function : math_functions()) {
    const auto computed = function.computed_in(type);
    if (!computed) continue;
    const DType result = result_type(function.fn, *computed);
    kernels.emplace_back(
        &function, gpu.request(math_kernel(function, spelling, result == type ? spelling : name_of(result),
                                           sample_count, widths, declarations)));
  }
  gpu.compile_requested();
  for (const auto& [function, kernel] : kernels) {
    SCOPED_TRACE(format("{} of {}", function->name, spelling));
    const Tensor expected = function->expected(x, y);
    const Tensor actual(expected.dtype(), {std::ssize(widths), sample_count});
    run(gpu, *kernel, all_samples, {x, y, actual});
    expect_rows(actual, expected, tolerance_of(*function, expected.dtype()), x, y);
  }
}

TEST_P(DeviceMath, EveryFunctionTypeAndWidth) {
  for (const DType type : arithmetic_dtypes())
    check_functions(*gpu, type, std::string(name_of(type)), {0, 1, 2, 4, 6});
}

TEST_P(DeviceMath, NewNarrowTypeGetsEveryFunction) {
  // It has the values of bf16, so that the reference knows it, but none of its overloads.
  check_functions(*gpu, DType::BF16, "$_narrow", {0, 2}, R"(
    struct $_narrow { u8 low, high; };
    FERRULE_DEVICE f32 decode($_narrow x) { return from_bits<f32>(u32(x.high) << 24 | u32(x.low) << 16); }
    FERRULE_DEVICE void encode(f32 x, $_narrow& result) { result = bit_cast<$_narrow>(convert<bf16>(x)); })");
}

/// A storage type converts by way of f32 or i32, so it needs few partners.
std::vector<DType> partners_of(DType from) {
  if (is_storage_type(from)) return {DType::F32, DType::U8, DType::F8E5M2};
  const bool is_common = from == DType::F32 || from == DType::F64 || from == DType::I64;
  const std::span<const DType> types = is_common ? all_dtypes() : arithmetic_dtypes();
  return {types.begin(), types.end()};
}

TEST_P(DeviceMath, EveryConversion) {
  std::vector<std::shared_ptr<const Function>> kernels;
  for (const DType from : all_dtypes()) {
    for (const DType to : partners_of(from)) {
      kernels.push_back(
          gpu->request(test_kernel("convert", format(R"(
        const u32 i = thread_index() + 256 * block_index();
        (({1}*)p.buffers[1])[i] = convert<{1}>((({0}*)p.buffers[0])[i]);
        if (i < {2}) ((Vec<{1}, 3>*)p.buffers[1])[{2} + i] = convert<{1}>(((Vec<{0}, 3>*)p.buffers[0])[i]);)",
                                                     name_of(from), name_of(to), sample_count / 3))));
    }
  }
  gpu->compile_requested();
  auto kernel = kernels.begin();
  for (const DType from : all_dtypes()) {
    const Tensor x = operands_of(from).first;
    for (const DType to : partners_of(from)) {
      SCOPED_TRACE(format("{} to {}", name_of(from), name_of(to)));
      const Tensor actual(to, {2, sample_count});
      run(*gpu, **kernel++, all_samples, {x, actual});
      expect_rows(actual, x.cast(to), {}, x, x);
    }
  }
}

TEST_P(DeviceMath, WideValuesAreRoundedOnce) {
  const Tensor results(DType::BF16, {3});
  run(*gpu, test_kernel("round_once", R"(
        bf16* results = (bf16*)p.buffers[0];
        results[0] = convert<bf16>(1 + 0x1p-8 + 0x1p-40);
        results[1] = convert<bf16>(0x4040000000000001ll);
        results[2] = convert<bf16>(-0x40bfffffffffffffll);)"),
      {.threads = 1}, {results});
  EXPECT_EQ(results.to_reals(), (std::vector<double>{0x1.02p0, 0x1.02p62, -0x1.02p62}));
}

TEST_P(DeviceMath, MixedOperandsTakeTheirCommonType) {
  const Tensor results(DType::F64, {7});
  run(*gpu,
      test_kernel("mixed", R"(
        f64* results = (f64*)p.buffers[0];
        const f16 half = convert<f16>(-1);
        *results++ = $_as<f32>(math::pow(2.5F, 0));
        *results++ = $_as<f16>(math::pow(half, 3001));
        *results++ = $_as<f32>(math::max(half, 0.1F));
        *results++ = $_as<i64>(math::min(i8(-3), 1ll << 40));
        *results++ = $_as<f64>(math::min(2, 1.5));
        *results++ = $_as<f32>(math::mul(Vec<f32, 2>{1, 2}, 3.0F)[1]);
        *results++ = $_as<i32>(math::where(true, Vec<i32, 2>{4, 5}, splat<2>(0))[1]);)",
                  "template <class T> FERRULE_DEVICE f64 $_as(Same<T> auto x) { return convert<f64>(x); }"),
      {.threads = 1}, {results});
  EXPECT_EQ(results.to_reals(), (std::vector<double>{1, -1, 0.1F, -3, 1.5, 6, 5}));
}

}  // namespace
}  // namespace ferrule::cuda

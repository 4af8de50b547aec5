// The kernels, on every instruction set that this processor has.
#include <bit>
#include <cmath>
#include <numeric>

#include "ops/evaluate.hpp"
#include "ops/ops.hpp"
#include "support/compare.hpp"
#include "target/cpu/simd/copy.hpp"
#include "target/cpu/simd/kernels.hpp"

namespace ferrule::cpu {
namespace {

/// Floats of every exponent and sign, subnormals and NaNs among them, then the special ones and a fine grid.
Tensor sweep() {
  std::vector<double> values = {0.0,   -0.0,  INFINITY, -INFINITY, 1,    88.72,
                                88.73, -87.4, -103.9,   -104.1,    65520};
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 65'521) {
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  }
  for (int i = -20'000; i <= 20'000; ++i) values.push_back(i / 2000.0);
  return Tensor::from_reals(DType::F32, {std::ssize(values)}, values);
}

struct Bound {
  Fn fn;
  double relative, absolute;
};

TEST(Simd, VectorFunctionsAreAccurateEverywhere) {
  constexpr double least_subnormal = 1.5e-45;
  // The tail of a GELU is a small difference from 1 in its usual definition, so its error is absolute.
  constexpr Bound bounds[] = {{Fn::Exp, 3e-7, least_subnormal},
                              {Fn::Log, 4e-7, 0},
                              {Fn::Tanh, 4e-7, 0},
                              {Fn::Erf, 4e-7, least_subnormal},
                              {Fn::Sigmoid, 4e-7, least_subnormal},
                              {Fn::Silu, 5e-7, 1e-42},
                              {Fn::Gelu, 1e-6, 3e-8},
                              {Fn::GeluTanh, 1e-6, 3e-8},
                              {Fn::Rsqrt, 2e-7, 0}};
  const Tensor x = sweep(), y(DType::F32, x.shape());
  for (const auto [fn, relative, absolute] : bounds) {
    const std::vector<double> expected = evaluate(Elementwise{fn}, {x})[0].to_reals();
    for (const Simd& simd : supported_simd()) {
      simd.map(fn)(x.data(), {}, {}, y.data(), x.size());
      for (int64_t i = 0; i < x.size(); ++i) {
        const double got = y.data<float>()[i], want = expected[i];
        const bool right = std::isfinite(want) ? std::abs(got - want) <= relative * std::abs(want) + absolute
                                               : got == want || (std::isnan(got) && std::isnan(want));
        ASSERT_TRUE(right) << format("{}: {}({}) is {}, not {}", simd.name, name_of(fn), x.data<float>()[i],
                                     got, want);
      }
    }
  }
}

TEST(Simd, CopiesConvertExactlyAsCastsDo) {
  const Tensor floats = sweep();
  for (const DType other : {DType::F16, DType::BF16, DType::Bool, DType::U8, DType::F64}) {
    for (const auto& [from, to] : {std::pair(floats, other), std::pair(floats.cast(other), DType::F32)}) {
      for (const Simd& simd : supported_simd()) {
        const Tensor copy(to, from.shape());
        copy_elements(simd, {from.dtype(), from.data()}, {to, copy.data()}, from.size());
        EXPECT_TRUE(is_close(copy, from.cast(to), 0)) << simd.name;
      }
    }
  }
}

TEST(Simd, KernelsTouchOnlyTheirLanes) {
  for (const Simd& simd : supported_simd()) {
    for (int count = 1; count < 70; ++count) {
      std::vector<float> x(count), out(count + 1, -1);
      std::iota(x.begin(), x.end(), 1.0F);
      const float ten = 10;
      simd.map(Fn::Mul)(x.data(), {&ten, true}, {}, out.data(), count);
      EXPECT_EQ(out[count - 1], 10 * count);
      EXPECT_EQ(out[count], -1);

      simd.fold(ReduceKind::Sum)(x.data(), out.data(), count);
      EXPECT_EQ(out[0], count * (count + 1) / 2);
      simd.fold(ReduceKind::Min)(x.data(), out.data(), count);
      EXPECT_EQ(out[0], 1);
    }
  }
}

TEST(Simd, ExtremesKeepANanFromAnyLane) {
  for (const Simd& simd : supported_simd()) {
    for (size_t at = 0; at < 83; ++at) {
      std::vector<float> x(83, 1);
      x[at] = NAN;
      for (const ReduceKind kind : {ReduceKind::Max, ReduceKind::Min}) {
        float extreme = 0;
        fold_kernel(simd, kind, DType::F32)({x.data()}, &extreme, std::ssize(x));
        EXPECT_TRUE(std::isnan(extreme)) << simd.name << " at " << at;
      }
    }
  }
}

}  // namespace
}  // namespace ferrule::cpu

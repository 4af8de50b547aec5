// What the real compiler makes of the device headers.
#include <algorithm>
#include <map>

#include "gpu_test.hpp"
#include "math_cases.hpp"
#include "target/cuda/driver/nvrtc.hpp"

namespace ferrule::cuda {
namespace {

class Ptx : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!has_nvrtc()) GTEST_SKIP() << "NVRTC is missing";
  }
};

std::string ptx_of(const KernelSource& kernel, int architecture = 90) {
  return compile_with_nvrtc({&kernel}, architecture, NvrtcStage::Ptx).ptx;
}

/// How often each instruction whose name holds `part` occurs.
std::map<std::string, int> instructions(const std::string& ptx, std::string_view part) {
  std::map<std::string, int> counts;
  for (size_t at = ptx.find(part); at != std::string::npos; at = ptx.find(part, at + 1)) {
    const size_t begin = ptx.find_last_of(" \t\n", at) + 1;
    if (ptx[begin] != '.') ++counts[ptx.substr(begin, ptx.find_first_of(" \t\n;", at) - begin)];
  }
  return counts;
}

KernelSource kernel_for(const MathFunction& function, DType type, const std::vector<int>& widths) {
  return math_kernel(function, name_of(type), name_of(result_type(function.fn, type)), 256, widths);
}

const MathFunction& function_named(std::string_view name) {
  return *std::ranges::find(math_functions(), name, &MathFunction::name);
}

bool is_trigonometric(const MathFunction& function) {
  return function.fn == Fn::Sin || function.fn == Fn::Cos || function.fn == Fn::Tan;
}

TEST_F(Ptx, NoFloatFunctionComputesInDouble) {
  std::vector<KernelSource> kernels;
  for (const MathFunction& function : math_functions()) {
    for (const DType type : {DType::F32, DType::F16, DType::BF16}) {
      if (!function.computed_in(type) || is_trigonometric(function)) continue;
      kernels.push_back(kernel_for(function, type, {0, 2}));
    }
  }
  Batch batch;
  for (const KernelSource& kernel : kernels) batch.push_back(&kernel);
  const std::string ptx = compile_with_nvrtc(batch, 90, NvrtcStage::Ptx).ptx;
  for (const KernelSource& kernel : kernels) EXPECT_CONTAINS(ptx, ".entry " + kernel.name);
  EXPECT_EQ(instructions(ptx, ".f64"), (std::map<std::string, int>{}));
}

TEST_F(Ptx, TrigonometryUsesDoubleOnlyToReduceHugeAngles) {
  // For |x| above 105615, NVIDIA's f32 functions find the fraction of a turn in integers and scale it to
  // radians with one f64 product. Their f64 counterparts evaluate polynomials, by fma.rn.f64.
  const std::map<std::string, int> scaling = {{"cvt.rn.f64.s64", 1}, {"mul.f64", 1}, {"cvt.rn.f32.f64", 1}};
  for (const char* name : {"sin", "cos", "tan"}) {
    for (const DType type : {DType::F32, DType::F16, DType::BF16}) {
      EXPECT_EQ(instructions(ptx_of(kernel_for(function_named(name), type, {0})), ".f64"), scaling) << name;
    }
    EXPECT_CONTAINS(ptx_of(kernel_for(function_named(name), DType::F64, {0})), "fma.rn.f64");
  }
}

TEST_F(Ptx, PairsUsePackedInstructions) {
  struct Case {
    const char* function;
    DType type;
    const char* instruction;
  };
  using enum DType;
  const std::vector<Case> cases = {{"add", F16, "add.rn.f16x2"},
                                   {"sub", F16, "sub.rn.f16x2"},
                                   {"mul", F16, "mul.rn.f16x2"},
                                   {"neg", F16, "neg.f16x2"},
                                   {"abs", F16, "abs.f16x2"},
                                   {"min", F16, "min.NaN.f16x2"},
                                   {"max", F16, "max.NaN.f16x2"},
                                   {"relu", F16, "max.NaN.f16x2"},
                                   {"exp2", F16, "ex2.approx.f16x2"},
                                   {"isnan", F16, "set.eq.u32.f16x2"},
                                   {"isinf", F16, "set.eq.u32.f16x2"},
                                   {"add", BF16, "fma.rn.bf16x2"},
                                   {"mul", BF16, "fma.rn.bf16x2"},
                                   {"abs", BF16, "abs.bf16x2"},
                                   {"relu", BF16, "max.NaN.bf16x2"},
                                   // The card has no packed form of these, so only their rounding is packed.
                                   {"exp", F16, "cvt.rn.f16x2.f32"},
                                   {"log", F16, "cvt.rn.f16x2.f32"},
                                   {"rsqrt", F16, "cvt.rn.f16x2.f32"},
                                   {"sin", F16, "cvt.rn.f16x2.f32"},
                                   {"gelu", BF16, "cvt.rn.bf16x2.f32"}};
  for (const auto& [function, type, instruction] : cases) {
    // One for each pair of the three vectors.
    const std::string ptx = ptx_of(kernel_for(function_named(function), type, {2, 4, 6}));
    EXPECT_EQ(instructions(ptx, instruction)[instruction], 1 + 2 + 3) << function << " of " << name_of(type);
  }
}

TEST_F(Ptx, SixteenBytesAreOneAccess) {
  for (const char* type : {"Vec<f16, 8>", "Vec<bf16, 8>", "Vec<f32, 4>", "Vec<i64, 2>"}) {
    const std::string ptx = ptx_of(
        test_kernel("access", format("*({0}*)p.buffers[1] = math::abs(*(const {0}*)p.buffers[0]);", type)));
    for (const char* access : {"ld.global", "st.global"}) {
      const auto found = instructions(ptx, access);
      ASSERT_EQ(found.size(), 1) << type << ptx;
      EXPECT_EQ(found.begin()->second, 1) << type << ptx;
    }
  }
}

TEST_F(Ptx, HeadersAssembleForAmpere) {
  const KernelSource kernel = test_kernel("ampere", R"(
    Vec<bf16, 4>& x = *(Vec<bf16, 4>*)p.buffers[0];
    x = math::relu(math::sub(math::mul(math::add(x, x), x), convert<bf16>(*(Vec<i64, 4>*)p.buffers[1])));
    allow_next_kernel();
    mma<bf16>(*(Vec<f32, 4>*)p.buffers[2], load_matrices(shared_memory()), 0, 0);)");
  const NvrtcOutput output = compile_with_nvrtc({&kernel}, 80);
  EXPECT_TRUE(output.cubin.starts_with("\177ELF"));
  EXPECT_EQ(output.log, "");
  EXPECT_EQ(instructions(output.ptx, "griddepcontrol").size(), 0);
  EXPECT_EQ(instructions(ptx_of(kernel, 90), "griddepcontrol").size(), 2);
}

TEST_F(Ptx, SpillsAreInTheLog) {
  // Two blocks of 1024 threads leave each thread 32 registers.
  const KernelSource kernel = {"spills", {}, R"(
    struct spills_params { Vec<f32, 64>* data; };
    FERRULE_KERNEL(spills, 1024, 2)(const spills_params p) {
      const auto kept = p.data[thread_index()];
      sync_threads();
      p.data[thread_index() ^ 1] = kept;
    })"};
  EXPECT_CONTAINS(compile_with_nvrtc({&kernel}, 90).log, "spill");
}

}  // namespace
}  // namespace ferrule::cuda

// No older card is at hand, so this shows only that their kernels compile.
#include "gpu_test.hpp"
#include "target/cuda/driver/nvrtc.hpp"
#include "target/cuda/solvers/solvers.hpp"

namespace ferrule::cuda {
namespace {

/// Collects the kernels that solvers ask for.
struct AbsentCard final : Gpu {
  explicit AbsentCard(int architecture) : facts{architecture, 108, 99 << 10} {}

  const GpuProperties& properties() const override { return facts; }
  std::shared_ptr<const Function> request(KernelSource source) override {
    sources.push_back(std::move(source));
    return nullptr;
  }

  std::string description() const override { return "absent"; }
  bool is_host() const override { return false; }
  void compile_requested() override {}
  void make_current() const override {}
  std::shared_ptr<void> allocate(int64_t /*bytes*/) override { FERRULE_UNREACHABLE(); }
  std::shared_ptr<void> allocate_shared(int64_t /*bytes*/) override { FERRULE_UNREACHABLE(); }
  std::unique_ptr<Queue> create_queue() override { FERRULE_UNREACHABLE(); }
  device::TensorMap encode(const device::TensorMapFields& /*fields*/) const override {
    FERRULE_UNREACHABLE();
  }
  void* native_stream(Queue& /*queue*/) const override { FERRULE_UNREACHABLE(); }

  GpuProperties facts;
  std::vector<KernelSource> sources;
};

class OlderCards : public testing::TestWithParam<int> {};

TEST_P(OlderCards, OurKernelsWithoutWgmmaCompile) {
  if (!has_nvrtc()) GTEST_SKIP() << "NVRTC is missing";
  AbsentCard card(GetParam());
  for (const DType dtype : {DType::BF16, DType::F32}) {
    const View heads = View::dense({dtype, {2, 4, 100, 64}});
    make_attention_solver(card)->build({AttentionProblem{heads, heads, heads}, true}, "");
  }
  const MatMulProblem product = {View::dense({DType::F16, {1, 100000}}),
                                 View::dense({DType::F16, {100000, 2}}),
                                 plain_epilogue(DType::F16, View::dense({DType::F16, {1, 2}}))};
  make_region_solver(card)->build({product}, "");

  const auto constant = [](const Dims& shape) {
    View view = View::dense({DType::F16, shape});
    view.is_constant = true;
    return view;
  };
  make_streamed_solver(card)->build({MatMulProblem{product.a, constant({100000, 2}), product.epilogue}}, "");
  const View image = View::dense({DType::F16, {2, 9, 9, 64}});
  const Conv depthwise = {.window = {{1, 1}, {1, 1}, {1, 1}, {1, 1}}, .groups = 64};
  make_sliding_solver(card)->build(
      {ConvProblem{image, constant({64, 3, 3, 1}), image, depthwise, plain_epilogue(DType::F16, image)}}, "");

  ASSERT_GE(card.sources.size(), 5);
  for (const KernelSource& kernel : card.sources)
    EXPECT_TRUE(compile_with_nvrtc({&kernel}, GetParam()).cubin.starts_with("\177ELF")) << kernel.name;
}

INSTANTIATE_TEST_SUITE_P(Architectures, OlderCards, testing::Values(80, 89));

}  // namespace
}  // namespace ferrule::cuda

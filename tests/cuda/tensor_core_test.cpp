#include <random>

#include "base/format.hpp"
#include "gpu_test.hpp"

namespace ferrule::cuda {
namespace {

FERRULE_GPU_SUITE(TensorCore);

/// Small whole numbers, whose products and sums are exact.
Tensor random_matrix(DType type, int64_t rows, int64_t columns, unsigned seed) {
  std::mt19937 random(seed);
  Ints values(rows * columns);
  for (int64_t& value : values) value = static_cast<int64_t>(random() % 17) - 8;
  return Tensor::from_integers(type, {rows, columns}, values);
}

/// c[16, 16] += a b, with rows of 32 bytes. Rows of `a` from 13 on are not copied, and count as zeros.
void check_product(Gpu& gpu, DType type, bool b_is_transposed) {
  SCOPED_TRACE(format("{}, b_is_transposed = {}", name_of(type), b_is_transposed));
  const int64_t depth = 32 / byte_size(type), valid_rows = 13;
  const Tensor a = random_matrix(type, valid_rows, depth, 1), b = random_matrix(type, 16, depth, 2);
  const Tensor c = random_matrix(DType::F32, 16, 16, 3);
  std::vector<double> expected = c.to_reals();
  const std::vector<double> left = a.to_reals(), right = b.to_reals();
  for (int64_t i = 0; i < valid_rows * 16; ++i) {
    for (int64_t k = 0; k < depth; ++k) {
      expected[i] += left[i / 16 * depth + k] * right[b_is_transposed ? i % 16 * depth + k : k * 16 + i % 16];
    }
  }
  const std::string body = format(R"(
    const u32 lane = thread_index(), g = lane / 4, t = lane % 4;
    char *a = shared_memory(), *b = a + 512;
    copy_async_16(a + 16 * lane, (char*)p.buffers[0] + 16 * lane, lane / 2 < {});
    commit_copies();
    copy_async_16(b + 16 * lane, (char*)p.buffers[1] + 16 * lane, true);
    commit_copies();
    wait_copies<1>();
    sync_warp();
    const Vec<u32, 4> left = load_matrices(a + lane % 16 * 32 + lane / 16 * 16);
    wait_copies<0>();
    sync_warp();
    const Vec<u32, 4> right = {} ? load_matrices(b + (lane / 16 * 8 + lane % 8) * 32 + lane / 8 % 2 * 16)
                                 : load_matrices_transposed(b + lane % 16 * 32 + lane / 16 * 16);
    for (int half = 0; half < 2; ++half) {{
      f32* c = (f32*)p.buffers[2] + 16 * g + 8 * half + 2 * t;
      Vec<f32, 4> acc = {{c[0], c[1], c[128], c[129]}};
      mma<{}>(acc, left, right[2 * half], right[2 * half + 1]);
      for (int i = 0; i < 4; ++i) c[i / 2 * 128 + i % 2] = acc[i];
    }})",
                                  valid_rows, b_is_transposed, name_of(type));
  run(gpu, test_kernel("product", body), {.threads = 32, .shared_bytes = 1024}, {a, b, c});
  EXPECT_EQ(c.to_reals(), expected);
}

TEST_P(TensorCore, MatchesPlainProduct) {
  for (const DType type : {DType::F16, DType::BF16, DType::F32}) check_product(*gpu, type, true);
}

TEST_P(TensorCore, TransposesWhileLoading) { check_product(*gpu, DType::F16, false); }

TEST_P(TensorCore, Tf32RoundsTiesAwayFromZero) {
  const Tensor x = Tensor::from_reals(DType::F32, {4}, {1 + 0x1p-11, -1 - 0x1p-11, 1 + 0x1p-12, 3});
  run(*gpu, test_kernel("tf32", R"(
        f32& x = ((f32*)p.buffers[0])[thread_index()];
        x = from_bits<f32>(to_tf32(x) & ~0x1fffU);)"),
      {.threads = 4}, {x});
  EXPECT_EQ(x.to_reals(), (std::vector<double>{1 + 0x1p-10, -1 - 0x1p-10, 1, 3}));
}

}  // namespace
}  // namespace ferrule::cuda

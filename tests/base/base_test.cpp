#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <fstream>

#include "base/error.hpp"
#include "base/mapped_file.hpp"
#include "base/parallel.hpp"
#include "support/errors.hpp"

namespace ferrule {
namespace {

TEST(Shape, AbsurdSizesAreRefused) {
  EXPECT_TRUE(fails_with<InputError>("negative", [] { element_count({2, -1}); }));
  EXPECT_TRUE(fails_with<InputError>("too many", [] { element_count({1LL << 40, 0, 1LL << 40}); }));
  EXPECT_EQ(element_count({3, 0}), 0);
  EXPECT_EQ(element_count({}), 1);
}

TEST(Quote, LeavesNoControlCharacter) { EXPECT_EQ(quote("a\"\\\n\x1b é"), R"("a\"\\\x0a\x1b é")"); }

TEST(Blob, LargeOnesWaitAndSmallOnesCompareByValue) {
  int loads = 0;
  const Blob large(DType::U8, {Blob::small_size + 1}, [&] {
    ++loads;
    return Tensor(DType::U8, {Blob::small_size + 1});
  });
  EXPECT_EQ(loads, 0);
  large.load();
  EXPECT_EQ(loads, 1);

  const auto key = [](DType dtype, double value) {
    return Blob(Tensor::from_reals(dtype, {1}, {value})).key();
  };
  EXPECT_EQ(key(DType::F32, 2), key(DType::F32, 2));
  EXPECT_NE(key(DType::F32, 0.0), key(DType::F32, -0.0));
  EXPECT_NE(key(DType::F32, 0), key(DType::I32, 0));
}

TEST(MappedFile, MisalignedWeightsArriveAlignedAndOutliveTheirFile) {
  const Tensor weights = Tensor::from_integers(DType::I32, {5000}, Ints(5000, 0x01020304));
  const std::string path = testing::TempDir() + "misaligned weights";
  std::ofstream(path, std::ios::binary) << 'x' << std::string_view(weights.data<char>(), weights.bytes());
  Blob blob;
  {
    const auto file = MappedFile::open(path);
    blob = file->blob(DType::I32, {5000}, file->bytes().substr(1));
  }
  std::remove(path.c_str());
  const Tensor loaded = blob.load();
  EXPECT_EQ(reinterpret_cast<uintptr_t>(loaded.data()) % 4, 0);
  EXPECT_EQ(loaded.to_integers(), weights.to_integers());
  EXPECT_EQ(blob.load().to_integers(), weights.to_integers());
}

TEST(Parallel, CoversEachPositionOnce) {
  const ThreadLimit limit(3);
  for (const int64_t count : {0, 1, 2, 7, 1000}) {
    std::vector<std::atomic<int>> visits(count);
    parallel_for(count, 2, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
    EXPECT_EQ(std::count(visits.begin(), visits.end(), 1), count);
  }
}

TEST(Parallel, RethrowsTheEarliestFailure) {
  const ThreadLimit limit(4);
  EXPECT_TRUE(fails_with<RunError>("job 17", [] {
    parallel_jobs(100, [](int64_t job) {
      if (job >= 17) fail<RunError>("job {}", job);
    });
  }));
}

}  // namespace
}  // namespace ferrule

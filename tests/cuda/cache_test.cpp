#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "base/error.hpp"
#include "base/mapped_file.hpp"
#include "base/write_file.hpp"
#include "gpu_test.hpp"
#include "target/cuda/driver/disk_cache.hpp"
#include "target/cuda/driver/library.hpp"
#include "target/cuda/driver/toolchain.hpp"
#include "target/cuda/emulator/temporary_folder.hpp"

namespace ferrule::cuda {
namespace {

namespace fs = std::filesystem;

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* earlier = std::getenv(name)) earlier_ = earlier;
    setenv(name, value.c_str(), 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { earlier_ ? setenv(name_, earlier_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> earlier_;
};

class Cache : public ::testing::Test {
 protected:
  /// Returns the names of the kernels that had to be compiled. An image is its kernels' texts.
  std::string build(const std::vector<KernelSource>& kernels, const std::string& compiler = "compiler 1") {
    std::string compiled;
    std::mutex mutex;
    batches = 0;
    const auto compile = [&](const Batch& batch) {
      const std::scoped_lock lock(mutex);
      ++batches;
      for (const KernelSource* kernel : batch) compiled += kernel->name;
      return translation_unit(batch);
    };
    Batch wanted;
    for (const KernelSource& kernel : kernels) wanted.push_back(&kernel);
    for (const Image& image : build_images({compiler, compile}, wanted)) {
      for (const KernelSource* kernel : image.kernels) {
        EXPECT_CONTAINS(image.bytes, kernel->text);
        EXPECT_EQ(std::erase(wanted, kernel), 1);
      }
    }
    EXPECT_TRUE(wanted.empty());
    std::ranges::sort(compiled);
    return compiled;
  }

  std::vector<std::string> entries() const {
    std::vector<std::string> paths;
    for (const auto& entry : fs::recursive_directory_iterator(folder.path())) {
      if (entry.is_regular_file()) paths.push_back(entry.path());
    }
    return paths;
  }

  TemporaryFolder folder;
  ScopedVariable location{"FERRULE_CACHE_DIR", folder.path() + "/café cache"};
  ScopedVariable enabled{"FERRULE_DISABLE_CACHE", "0"};
  ScopedVariable parallel{"FERRULE_GPU_COMPILE_PARALLEL", "2"};
  KernelSource a{"a", {}, "first"}, b{"b", {}, "second"}, c{"c", {}, "third"}, d{"d", {}, "fourth"};
  int batches = 0;
};

TEST_F(Cache, KeepsAnyBytes) {
  const std::string key = "../a key/", value("\0\xff\n", 3);
  EXPECT_EQ(DiskCache("choices").get(key), std::nullopt);
  DiskCache("choices").put(key, "replaced");
  DiskCache("choices").put(key, value);
  DiskCache("choices").put("empty", "");
  EXPECT_EQ(DiskCache("choices").get(key), value);
  EXPECT_EQ(DiskCache("choices").get("empty"), "");
  EXPECT_EQ(DiskCache("other").get(key), std::nullopt);
  EXPECT_EQ(entries().size(), 2);
}

TEST_F(Cache, FindsKernelWhateverItsBatch) {
  EXPECT_EQ(build({a, b, c}), "abc");
  EXPECT_EQ(batches, 2);
  EXPECT_EQ(build({d, c}), "d");
  EXPECT_EQ(batches, 1);
  EXPECT_EQ(build({b, d, a}), "");
}

TEST_F(Cache, KeyHoldsCompilerHeadersAndText) {
  EXPECT_EQ(build({a}), "a");
  EXPECT_EQ(build({a}, "compiler 2"), "a");
  EXPECT_EQ(build({{"a", {"tensor_core.cuh"}, a.text}}), "a");
  EXPECT_EQ(build({{"a", {}, "changed"}}), "a");
  EXPECT_EQ(build({a}), "");
}

TEST_F(Cache, DamagedEntryIsCompiledAgain) {
  build({a});
  const std::vector<std::string> paths = entries();
  ASSERT_EQ(paths.size(), 2);
  for (size_t i = 0; i < 2; ++i) {
    const std::string whole(MappedFile::open(paths[i])->bytes()),
        other(MappedFile::open(paths[1 - i])->bytes());
    const std::string cut = whole.substr(0, whole.size() - 1);
    for (const std::string& damaged : {std::string(), cut, cut + "?", other}) {
      write_file(paths[i], {damaged});
      EXPECT_EQ(build({a}), "a");
      EXPECT_EQ(build({a}), "");
    }
  }
}

TEST_F(Cache, UnwritableFolderOnlyCostsCaching) {
  // Permissions do not stop root, but nobody can make a folder inside a file.
  const ScopedVariable blocked("FERRULE_CACHE_DIR", folder.write("file", "") + "/cache");
  EXPECT_EQ(build({a}), "a");
  EXPECT_EQ(build({a}), "a");
}

TEST_F(Cache, ReadOnlyFolderStillHits) {
  build({a});
  const fs::path kernels = fs::path(entries().at(0)).parent_path();
  fs::permissions(kernels, fs::perms::owner_write, fs::perm_options::remove);
  EXPECT_EQ(build({a, b}), "b");
  fs::permissions(kernels, fs::perms::owner_write, fs::perm_options::add);
}

TEST_F(Cache, DisabledNeitherReadsNorWrites) {
  build({a});
  const ScopedVariable disabled("FERRULE_DISABLE_CACHE", "1");
  EXPECT_EQ(build({a, b}), "ab");
  EXPECT_EQ(entries().size(), 2);
}

TEST_F(Cache, EmulatorRunsCachedKernel) {
  const KernelSource kernel = test_kernel("increment", "++*(i32*)p.buffers[0];");
  const Tensor x = Tensor::from_integers(DType::I32, {1}, {0});
  run(*open_emulator(), kernel, {.threads = 1}, {x});
  const std::string entry = entries().at(0);
  const auto written = fs::last_write_time(entry);
  run(*open_emulator(), kernel, {.threads = 1}, {x});
  EXPECT_EQ(x.to_integers(), Ints{2});
  EXPECT_EQ(fs::last_write_time(entry), written);
}

TEST(Library, WhatIsMissingIsNamed) {
  EXPECT_CONTAINS(message_of<InputError>([] { SharedLibrary("libabsent.so.1", "the absent library"); }),
                  "the absent library is missing (libabsent.so.1");
  const SharedLibrary libm("libm.so.6", "libm");
  EXPECT_EQ(libm.function<double(double)>("sqrt")(9), 3);
  EXPECT_CONTAINS(message_of<InputError>([&] { libm.function<void()>("absent"); }),
                  "libm.so.6 is too old: it has no absent");
}

}  // namespace
}  // namespace ferrule::cuda

// The cache holds two kinds of entry: a kernel's key gives the digest of an image, and that gives the image.
#include "target/cuda/driver/toolchain.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/parallel.hpp"
#include "base/settings.hpp"
#include "base/stopwatch.hpp"
#include "target/cuda/driver/disk_cache.hpp"

namespace ferrule::cuda {
namespace {

std::vector<std::string> headers_of(const Batch& batch) {
  std::vector<std::string> names = {"prelude.cuh", "math.cuh"};
  for (const KernelSource* kernel : batch) {
    for (const std::string& name : kernel->headers) {
      if (std::ranges::find(names, name) == names.end()) names.push_back(name);
    }
  }
  return names;
}

/// Adds the text of each header that `text` includes, directly or not.
void collect_included(std::string_view text, std::set<std::string_view>& included) {
  for (const EmbeddedFile& header : kernel_headers()) {
    const bool is_named = text.find(format("#include \"{}\"", header.name)) != std::string_view::npos;
    if (is_named && included.insert(header.text).second) collect_included(header.text, included);
  }
}

std::string include_lines(const Batch& batch) {
  return join(headers_of(batch), "", [](const auto& name) { return format("#include \"{}\"\n", name); });
}

class KernelCache {
 public:
  explicit KernelCache(std::string identity) : identity_(std::move(identity)) {}

  /// Returns the kernels that it does not have.
  Batch find(const Batch& kernels, std::vector<Image>& images) {
    Batch missing;
    std::map<std::string, Batch> by_image;
    for (const KernelSource* kernel : kernels) {
      const auto image = disk_.get(key(*kernel));
      (image ? by_image[*image] : missing).push_back(kernel);
    }
    for (const auto& [image, batch] : by_image) {
      if (auto bytes = disk_.get(image)) {
        images.push_back({std::move(*bytes), batch});
      } else {
        missing.insert(missing.end(), batch.begin(), batch.end());
      }
    }
    return missing;
  }

  void store(const Image& image) {
    const std::string name = digest(image.bytes);
    disk_.put(name, image.bytes);
    for (const KernelSource* kernel : image.kernels) disk_.put(key(*kernel), name);
  }

 private:
  std::string key(const KernelSource& kernel) {
    const auto [headers, is_new] = header_digests_.try_emplace(include_lines({&kernel}));
    if (is_new) {
      std::set<std::string_view> included;
      collect_included(headers->first, included);
      headers->second = join(included, " ", digest);
    }
    return format("{}\n{}\n{}", identity_, headers->second, translation_unit({&kernel}));
  }

  std::string identity_;
  DiskCache disk_{"kernels"};
  std::map<std::string, std::string> header_digests_;
};

std::vector<Image> compile_in_batches(const Toolchain& toolchain, Batch kernels) {
  const int64_t wanted = integer_setting(Setting::GpuCompileParallel).value_or(0);
  const auto count = std::min<int64_t>(wanted > 0 ? wanted : thread_count(), std::ssize(kernels));
  // Kernels of the same headers cost about the same, so dealing them out in this order evens the batches.
  std::ranges::stable_sort(kernels, std::greater(), &KernelSource::headers);
  std::vector<Image> images(count);
  for (size_t i = 0; i < kernels.size(); ++i) images[i % count].kernels.push_back(kernels[i]);
  const ThreadLimit limit(static_cast<int>(count));
  parallel_jobs(count, [&](int64_t i) { images[i].bytes = toolchain.compile(images[i].kernels); });
  return images;
}

}  // namespace

std::string translation_unit(const Batch& batch) {
  std::string text = include_lines(batch) + "namespace ferrule::device {\n";
  for (const KernelSource* kernel : batch)
    text += format("#line 1 \"{}.cu\"\n{}\n", kernel->name, kernel->text);
  return text + "}\n";
}

std::vector<Image> build_images(const Toolchain& toolchain, const Batch& kernels) {
  const Stopwatch stopwatch;
  KernelCache cache(toolchain.identity);
  std::vector<Image> images;
  const Batch missing = cache.find(kernels, images);
  if (!missing.empty()) {
    for (Image& image : compile_in_batches(toolchain, missing)) {
      cache.store(image);
      images.push_back(std::move(image));
    }
  }
  log(LogLevel::Debug, "{} kernels compiled and {} cached, in {:.0f} ms, by {}", missing.size(),
      kernels.size() - missing.size(), stopwatch.milliseconds(), toolchain.identity);
  return images;
}

}  // namespace ferrule::cuda

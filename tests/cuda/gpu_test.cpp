#include "gpu_test.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"

namespace ferrule::cuda {

KernelSource test_kernel(const std::string& label, const std::string& body, const std::string& declarations) {
  std::string text = format(
      "{}\nstruct $_params {{ void* buffers[4]; }};\n"
      "FERRULE_KERNEL($, 256, 1)(const $_params p) {{\nwait_for_previous_kernel();\n{}\n}}\n",
      declarations, body);
  const std::string name = format("{}_{}", label, digest(text).substr(0, 8));
  for (size_t at = 0; (at = text.find('$', at)) != std::string::npos;) text.replace(at, 1, name);
  return {name, {"tensor_core.cuh"}, text};
}

void launch(const Function& function, Queue& queue, const LaunchShape& shape, std::array<void*, 4> buffers) {
  function.launch(queue, shape, std::as_bytes(std::span(buffers)));
}

void run(Gpu& gpu, const Function& function, const LaunchShape& shape, const Tensors& buffers) {
  const auto queue = gpu.create_queue();
  std::vector<std::shared_ptr<void>> memory;
  std::array<void*, 4> addresses = {};
  for (size_t i = 0; i < buffers.size(); ++i) {
    addresses.at(i) = memory.emplace_back(gpu.allocate(buffers[i].bytes())).get();
    queue->upload(addresses[i], buffers[i].data(), buffers[i].bytes());
  }
  launch(function, *queue, shape, addresses);
  for (size_t i = 0; i < buffers.size(); ++i)
    queue->download(buffers[i].data(), addresses[i], buffers[i].bytes());
}

void run(Gpu& gpu, const KernelSource& kernel, const LaunchShape& shape, const Tensors& buffers) {
  const auto function = gpu.request(kernel);
  gpu.compile_requested();
  run(gpu, *function, shape, buffers);
}

void GpuTest::SetUp() {
  try {
    // Kept, since starting CUDA takes longer than most tests.
    static std::shared_ptr<Gpu> card;
    if (GetParam() == "Card" && !card) card = open_card();
    gpu = GetParam() == "Card" ? card : open_emulator();
  } catch (const InputError& error) {
    if (GetParam() != "Card") throw;
    GTEST_SKIP() << error.what();
  }
}

}  // namespace ferrule::cuda

#include <atomic>
#include <cstdlib>
#include <set>

#include "harness.hpp"
#include "ops/text.hpp"

namespace {
std::atomic<int64_t> allocations = 0;
}

void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  ++allocations;
  return std::malloc(bytes + 1);
}
void* operator new(size_t bytes) {
  void* memory = operator new(bytes, std::nothrow);
  if (!memory) throw std::bad_alloc();
  return memory;
}
// Inlined, they would look to the compiler like `free` on the result of `new`.
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace ferrule {
namespace {

TEST(Launches, OurSolversAllocateNothing) {
  const std::string text = R"(input %x: f32[1, 32, 32, 32]
                              %a = conv[pad_before=[1, 1], pad_after=[1, 1]](%x, f32[32, 3, 3, 32]{random 1})
                              %b = conv[strides=[2, 2], pad_before=[1, 1]](%a, f32[32, 3, 3, 32]{random 2})
                              output y = softmax[3](attention(%b, %b, %b)))";
  const auto context = run_on_cpu(text, random_inputs(parse_graph(text)), "onednn,ConvImplicitGemmOneDnn");
  std::set<std::string_view> solvers;
  for (const BoundStep& step : context->steps()) solvers.insert(step.solver);
  ASSERT_EQ(solvers, (std::set<std::string_view>{"attention", "ConvImplicitGemmPanels", "tiles",
                                                 "ConvWinogradPanels"}));

  const int64_t before = allocations;
  context->launch();
  EXPECT_EQ(allocations, before);
}

}  // namespace
}  // namespace ferrule

#include "plan/memory.hpp"

#include <gtest/gtest.h>

#include <bitset>
#include <random>

#include "plan/occupancy.hpp"

namespace ferrule {
namespace {

TEST(Memory, AChainTakesTwoBuffers) {
  std::vector<Lifetime> chain;
  chain.reserve(10);
  for (int step = 0; step < 10; ++step) chain.push_back({1000, step, step + 1});
  EXPECT_EQ(plan_memory(chain).bytes, 2 * 1024);
}

TEST(Memory, BuffersThatLiveTogetherNeverOverlap) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Lifetime> buffers(random() % 40);
    for (Lifetime& buffer : buffers) {
      buffer.bytes = static_cast<int64_t>(random() % 5000);
      buffer.first = static_cast<int>(random() % 20);
      buffer.last = buffer.first + static_cast<int>(random() % 6);
    }
    const MemoryPlan plan = plan_memory(buffers);
    // Runs the steps, and marks each byte with its owner.
    for (int step = 0; step < 26; ++step) {
      std::vector<bool> taken(plan.bytes);
      for (size_t i = 0; i < buffers.size(); ++i) {
        if (step < buffers[i].first || step > buffers[i].last) continue;
        ASSERT_EQ(plan.offsets[i] % 256, 0);
        for (int64_t byte = plan.offsets[i]; byte < plan.offsets[i] + buffers[i].bytes; ++byte) {
          if (taken.at(byte)) FAIL() << "trial " << trial << ", buffer " << i;
          taken[byte] = true;
        }
      }
    }
  }
}

TEST(Memory, EachBufferTakesTheLowestFreeOffset) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 200; ++trial) {
    const int steps = 1 + static_cast<int>(random() % 30);
    Occupancy occupancy(steps);
    std::vector<std::bitset<256>> taken(steps);
    for (int buffer = 0; buffer < 40; ++buffer) {
      const int first = static_cast<int>(random() % steps),
                last = first + static_cast<int>(random() % (steps - first));
      const int bytes = 1 + static_cast<int>(random() % 5);
      std::bitset<256> wanted((1U << bytes) - 1), busy;
      for (int step = first; step <= last; ++step) busy |= taken[step];
      int lowest = 0;
      for (; (wanted & busy).any(); wanted <<= 1) ++lowest;
      ASSERT_EQ(occupancy.take(bytes, first, last), lowest) << "trial " << trial << ", buffer " << buffer;
      for (int step = first; step <= last; ++step) taken[step] |= wanted;
    }
  }
}

}  // namespace
}  // namespace ferrule

#include "plan/waves.hpp"

#include <algorithm>
#include <utility>

namespace ferrule {
namespace {

/// A step that is moved up holds its result for longer, so these bound the memory that waves cost.
constexpr int widest_wave = 6, farthest_move = 24;

/// For each step, the earlier ones that write a buffer which it reads. No element is written twice, so
/// nothing else orders steps.
std::vector<std::vector<int>> producers_of(const Plan& plan) {
  std::vector<std::vector<int>> writers(plan.buffers.size()), producers(plan.steps.size());
  for (int step = 0; step < std::ssize(plan.steps); ++step) {
    for (const int buffer : plan.steps[step].inputs)
      producers[step].insert(producers[step].end(), writers[buffer].begin(), writers[buffer].end());
    for (const int buffer : plan.steps[step].outputs) writers[buffer].push_back(step);
  }
  return producers;
}

}  // namespace

void form_waves(Plan& plan) {
  const std::vector<std::vector<int>> producers = producers_of(plan);
  const auto count = static_cast<int>(plan.steps.size());
  std::vector<int> wave_of(count, count);
  std::vector<Step> steps = std::exchange(plan.steps, {});
  for (Buffer& buffer : plan.buffers) buffer.writer.reset();
  for (int first = 0, wave = 0; first < count; ++first) {
    if (wave_of[first] < count) continue;
    const auto is_done = [&](int step) { return wave_of[step] < wave; };
    int width = 0;
    for (int step = first; step < std::min(first + farthest_move, count) && width < widest_wave; ++step) {
      if (wave_of[step] < count) continue;
      // The host's steps stand alone, and decide the sizes of those after them.
      const bool is_control = steps[step].control() != nullptr;
      if (step == first || (!is_control && std::ranges::all_of(producers[step], is_done))) {
        wave_of[step] = wave;
        steps[step].joins_wave = width++ > 0;
        plan.append(std::move(steps[step]));
      }
      if (is_control) break;
    }
    ++wave;
  }
}

int start_of_wave(const Plan& plan, int step) {
  while (plan.steps[step].joins_wave) --step;
  return step;
}

int end_of_wave(const Plan& plan, int step) {
  while (step + 1 < std::ssize(plan.steps) && plan.steps[step + 1].joins_wave) ++step;
  return step;
}

}  // namespace ferrule

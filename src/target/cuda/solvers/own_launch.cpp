#include "target/cuda/solvers/own_launch.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace ferrule::cuda {

OwnLaunch::OwnLaunch(std::shared_ptr<const Function> function, int64_t blocks, int threads, int shared_bytes)
    : function(std::move(function)),
      shape{{static_cast<unsigned>(blocks), 1, 1},
            static_cast<unsigned>(threads),
            static_cast<unsigned>(shared_bytes)} {
  if (blocks > INT32_MAX) fail<RunError>("a kernel needs {} blocks, more than a GPU can launch", blocks);
}

void OwnLaunch::issue(Queue& queue, const Arguments& arguments) const {
  FERRULE_ASSERT(words.size() <= most_words);
  std::array<int64_t, most_words> parameter;
  for (size_t i = 0; i < words.size(); ++i) {
    const Word& word = words[i];
    const void* base = word.source == Word::Source::Input       ? arguments.inputs[word.slot]
                       : word.source == Word::Source::Output    ? arguments.outputs[word.slot]
                       : word.source == Word::Source::Workspace ? arguments.workspace
                       : word.source == Word::Source::Fault     ? arguments.fault
                                                                : nullptr;
    parameter[i] = word.source == Word::Source::Overlap ? static_cast<int64_t>(arguments.overlap)
                                                        : reinterpret_cast<intptr_t>(base) + word.value;
  }
  function->launch(queue, shape, std::as_bytes(std::span(parameter).first(words.size())));
}

bool OwnLaunch::can_overlap() const {
  return std::ranges::count(words, Word::Source::Overlap, &Word::source) > 0;
}

OwnLaunch& LaunchSequence::add(std::shared_ptr<const Function> function, int64_t blocks, int threads,
                               int shared_bytes) {
  return launches_.emplace_back(std::move(function), blocks, threads, shared_bytes);
}

Word LaunchSequence::reserve(int64_t bytes) {
  const Word start = {Word::Source::Workspace, workspace_bytes_};
  workspace_bytes_ += (bytes + 255) / 256 * 256;
  return start;
}

void LaunchSequence::issue(Queue& queue, const Arguments& arguments) const {
  for (const OwnLaunch& launch : launches_) launch.issue(queue, arguments);
}

}  // namespace ferrule::cuda
